rule ingest:
    """Read scans and their labels as downloaded."""
    input:
        planned("ingest"),
    output:
        manifest("ingest"),
    log:
        "logs/ingest/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    shell:
        "run_job {input.job:q} {log:q}"


rule sample_mesh:
    """Choose the points that a model sees."""
    input:
        planned("sample_mesh"),
    output:
        manifest("sample_mesh"),
    log:
        "logs/sample_mesh/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: threads_of("sample_mesh", at_most=4)
    shell:
        "run_job {input.job:q} {log:q}"


rule estimate_normals:
    """Fit a normal to each point's neighbours."""
    input:
        planned("estimate_normals"),
    output:
        manifest("estimate_normals"),
    log:
        "logs/estimate_normals/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: threads_of("estimate_normals", at_most=4)
    shell:
        "run_job {input.job:q} {log:q}"


rule select_views:
    """Decode, ray-cast or render the chosen views."""
    input:
        planned("select_views"),
    output:
        manifest("select_views"),
    log:
        "logs/select_views/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: threads_of("select_views", at_most=4)
    shell:
        "run_job {input.job:q} {log:q}"


rule fetch_weights:
    """Download an encoder's weights where Snakemake itself runs."""
    input:
        planned("fetch_weights"),
    output:
        manifest("fetch_weights"),
    log:
        "logs/fetch_weights/{job}.log",
    localrule: True
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    shell:
        "run_job {input.job:q} {log:q}"


rule encode_views:
    """Run the frozen image encoder."""
    input:
        planned("encode_views"),
    output:
        manifest("encode_views"),
    log:
        "logs/encode_views/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: threads_of("encode_views")
    resources:
        gpu=gpus_of("encode_views"),
    shell:
        "run_job {input.job:q} {log:q}"


rule project:
    """Link each point to the pixels that see it."""
    input:
        planned("project"),
    output:
        manifest("project"),
    log:
        "logs/project/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: 2
    shell:
        "run_job {input.job:q} {log:q}"


rule make_blocks:
    """Cut scenes into blocks that fit in memory."""
    input:
        planned("make_blocks"),
    output:
        manifest("make_blocks"),
    log:
        "logs/make_blocks/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: 1
    shell:
        "run_job {input.job:q} {log:q}"
