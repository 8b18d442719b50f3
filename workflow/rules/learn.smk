# Training a network, and predicting with it.


rule train:
    """Train a model, or resume its training."""
    input:
        unpack(plan),
        scan=reads("scan"),
        truth=reads("truth"),
        points=reads("points"),
        normals=reads("normals"),
        links=reads("links"),
        blocks=reads("blocks"),
        maps=reads("maps", when="model.uses_maps"),
        views=reads("views", when="model.uses_views"),
        weights=waits_for("weights", when="model.uses_views"),
    output:
        model=manifest("train"),
    log:
        "logs/train/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: cores_beside_gpus
    resources:
        gpu=gpus("compute.processes"),
        nodes=1,
    params:
        scenes=together("training"),
        labels=setting("labels"),
        model=setting("model"),
        instance_method=setting("instance_method"),
        losses=setting("losses"),
        training=setting("training", without=["validations", "patience"], unless="stops_early"),
        start_from=setting("start_model"),
        # The model keeps the next six, so that `segment` prepares a scan as it learned them.
        sampling=setting("sampling"),
        normals=setting("normals"),
        views=setting("views"),
        encoder=setting("encoder", when="model.uses_maps"),
        projection=setting("projection"),
        blocks=setting("blocks"),
        code=chosen_code("training_modules", "stopping_modules"),
        experiment=context("name"),
        grouping=context("grouping"),  # for the scores that are shown meanwhile
    shell:
        "run_job {input.plan:q} {log:q}"


rule fit_scores:
    """Learn to score the masks that a trained model finds."""
    input:
        unpack(plan),
        model=reads("model"),
        truth=reads("truth"),
        points=reads("points"),
        normals=reads("normals"),
        links=reads("links"),
        blocks=reads("blocks"),
        maps=reads("maps", when="model.uses_maps"),
        views=reads("views", when="model.uses_views"),
    output:
        model=manifest("fit_scores"),
    log:
        "logs/fit_scores/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: cores_beside_gpus
    resources:
        gpu=gpus(1),
        nodes=1,
    params:
        applies=only_if("grouping.scores == learned"),
        scenes=together("learned"),
        grouping=setting("grouping", without=["nms_iou"]),
        code=chosen_code("model_modules"),
    shell:
        "run_job {input.plan:q} {log:q}"


rule predict:
    """Give every point a class and an object."""
    input:
        unpack(plan),
        model=reads("model"),
        points=reads("points"),
        normals=reads("normals"),
        links=reads("links"),
        blocks=reads("blocks"),
        maps=reads("maps", when="model.uses_maps"),
        views=reads("views", when="model.uses_views"),
    output:
        prediction=manifest("predict"),
    log:
        "logs/predict/{job}.log",
    conda:
        "../../envs/scenelift.yaml"
    threads: cores_beside_gpus
    resources:
        gpu=gpus(1),
        nodes=1,
    params:
        voting=setting("voting"),
        grouping=setting("grouping"),
        code=chosen_code("model_modules"),
    shell:
        "run_job {input.plan:q} {log:q}"
