rule train:
    """Train a model, or resume its training."""
    input:
        planned("train"),
    output:
        manifest("train"),
    log:
        "logs/train/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: threads_of("train")
    resources:
        gpu=gpus_of("train"),
    shell:
        "run_job {input.job:q} {log:q}"


rule fit_scores:
    """Learn to score the masks that a trained model finds."""
    input:
        planned("fit_scores"),
    output:
        manifest("fit_scores"),
    log:
        "logs/fit_scores/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: threads_of("fit_scores")
    resources:
        gpu=gpus_of("fit_scores"),
    shell:
        "run_job {input.job:q} {log:q}"


rule predict:
    """Give every vertex a class and an object."""
    input:
        planned("predict"),
    output:
        manifest("predict"),
    log:
        "logs/predict/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: threads_of("predict")
    resources:
        gpu=gpus_of("predict"),
    shell:
        "run_job {input.job:q} {log:q}"


rule evaluate:
    """Score a whole split."""
    input:
        planned("evaluate"),
    output:
        manifest("evaluate"),
    log:
        "logs/evaluate/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    shell:
        "run_job {input.job:q} {log:q}"
