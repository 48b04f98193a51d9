# Snakemake applies this on top of every other profile, so it holds only what suits them all.
cores: all
# After a kill, the same command goes on. The campaign locks its outdir itself, with a lock that
# a dead process does not hold.
rerun-incomplete: true
nolock: true
