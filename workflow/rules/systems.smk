# The users' files are no rule's input: they count by their content, through `params`.


rule load_systems:
    """Read the systems to solve."""
    output:
        driver.outputs("load_systems"),
    log:
        files.log("load_systems"),
    params:
        **driver.params("load_systems"),
    threads: driver.threads("load_systems")
    resources:
        **driver.resources("load_systems"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} load_systems --cores {threads} --log {log:q}"


rule pool_shard:
    """Generate one file of the training pool."""
    output:
        driver.outputs("pool_shard", "{part}"),
    log:
        files.log("pool_shard", "{part}"),
    params:
        **driver.params("pool_shard"),
    threads: driver.threads("pool_shard")
    resources:
        **driver.resources("pool_shard"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} pool_shard {wildcards.part} --cores {threads} --log {log:q}"


rule pool:
    """Add the included systems, check the shards and write the manifest."""
    input:
        driver.products("pool_shard"),
    output:
        driver.outputs("pool"),
    log:
        files.log("pool"),
    params:
        **driver.params("pool"),
    threads: driver.threads("pool")
    resources:
        **driver.resources("pool"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} pool --cores {threads} --log {log:q}"
