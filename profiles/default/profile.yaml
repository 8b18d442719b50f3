# Snakemake loads this profile by itself.
keep-going: true # one damaged scene does not hold up the other shards
rerun-incomplete: true # artifacts are written whole or not at all, so an interrupted job is always safe to repeat
scheduler: greedy
nolock: true # a lock would outlive a killed run; writes are atomic, and each training has a lock of its own
# All but `source-cache`, which Snakemake would keep in your home, and that may be read-only.
shared-fs-usage: [persistence, input-output, software-deployment, software-deployment-cache, sources, storage-local-copies]
