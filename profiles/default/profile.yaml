# Snakemake loads this profile by itself.
keep-going: true # one damaged scene does not hold up the other shards
rerun-incomplete: true # artifacts are written whole or not at all, so an interrupted job is always safe to repeat
scheduler: greedy
nolock: true # a lock would outlive a killed run; writes are atomic, and each training has a lock of its own
