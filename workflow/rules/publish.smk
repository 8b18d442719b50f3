rule report:
    """Copy an experiment out of the cache, with its page."""
    input:
        job_inputs("report", "experiment"),
    output:
        metrics="results/{experiment}/metrics.json",
        classes="results/{experiment}/per_class.parquet",
        page="results/{experiment}/report.html",
        predictions=directory("results/{experiment}/predictions"),
        model=directory("results/{experiment}/model"),
    log:
        "logs/report/{experiment}.log",
    localrule: True
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    shell:
        "run_job {input.job:q} {log:q}"


rule submit:
    """Pack predictions or truth in a benchmark's own format."""
    input:
        job_inputs("archive", "experiment", "kind", "task"),
    output:
        "results/{experiment}/{kind}_{task}.zip",
    log:
        "logs/submit/{experiment}-{kind}-{task}.log",
    localrule: True
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    shell:
        "run_job {input.job:q} {log:q}"


rule study:
    """Compare variants of an experiment over several seeds."""
    input:
        job_inputs("study", "experiment", "study"),
    output:
        table="results/{experiment}/studies/{study}.parquet",
        page="results/{experiment}/studies/{study}.html",
    log:
        "logs/study/{experiment}-{study}.log",
    localrule: True
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    shell:
        "run_job {input.job:q} {log:q}"
