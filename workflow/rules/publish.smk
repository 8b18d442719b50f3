# Scores, and what is copied from the cache to results/.


rule evaluate:
    """Score a whole split."""
    input:
        unpack(plan),
        model=reads("model"),
        prediction=reads("prediction"),
        scan=reads("scan"),
        truth=reads("truth"),
        points=reads("points"),
        links=reads("links"),
    output:
        scores=manifest("evaluate"),
    log:
        "logs/evaluate/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    params:
        scenes=together("scored"),
    shell:
        "run_job {input.plan:q} {log:q}"


rule report:
    """Copy an experiment out of the cache, with its page, its model/ and its predictions/."""
    input:
        unpack(plan),
        model=reads("model"),
        scores=reads("scores"),
        prediction=reads("prediction"),
        scan=reads("scan"),
        truth=reads("truth"),
        points=reads("points"),
        links=reads("links"),
        stages=every_stage,
    output:
        metrics="results/{experiment}/metrics.json",
        classes="results/{experiment}/per_class.parquet",
        page="results/{experiment}/report.html",
    log:
        "logs/report/{experiment}.log",
    localrule: True
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    shell:
        "run_job {input.plan:q} {log:q}"


rule submit:
    """Pack predictions in a benchmark's own format."""
    input:
        unpack(plan),
        prediction=reads("prediction"),
        points=reads("points"),
    output:
        "results/{experiment}/{kind}_{task}.zip",
    log:
        "logs/submit/{experiment}-{kind}-{task}.log",
    localrule: True
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    shell:
        "run_job {input.plan:q} {log:q}"


rule export_truth:
    """Pack the scored split's truth in a benchmark's own format."""
    input:
        unpack(plan),
        truth=reads("truth"),
    output:
        "results/{experiment}/truth_{task}.zip",
    log:
        "logs/export_truth/{experiment}-{task}.log",
    localrule: True
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    shell:
        "run_job {input.plan:q} {log:q}"


rule study:
    """Compare variants of an experiment over several seeds."""
    input:
        unpack(plan),
        model=reads("model"),
        scores=reads("scores"),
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
        "run_job {input.plan:q} {log:q}"
