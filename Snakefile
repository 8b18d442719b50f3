include: "workflow/Snakefile"


rule demo:
    default_target: True
    input:
        "results/demo/metrics.json",
