# What must be in place before the work begins.


rule check_machine:
    """Try a GPU where the jobs will run, before any scene is prepared."""
    input:
        unpack(plan),
    output:
        machine=manifest("check_machine"),
    log:
        "logs/check_machine/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    resources:
        gpu=gpus(1),
        nodes=1,
    shell:
        "run_job {input.plan:q} {log:q}"


rule fetch_weights:
    """Download the encoders' weights where Snakemake itself runs."""
    input:
        unpack(plan),
    output:
        weights=manifest("fetch_weights"),
    log:
        "logs/fetch_weights/{job}.log",
    localrule: True
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    params:
        scenes=together("no scene"),
        encoders=setting("pretrained"),
    shell:
        "run_job {input.plan:q} {log:q}"
