packages:
  - packages/*
  - examples
  - tools/reference
allowBuilds:
  node: true
# The tools run on the `node` package, whatever Node starts them.
nodeVersion: 24.9.0
# The root's scripts install for themselves.
verifyDepsBeforeRun: false
updateNotifier: false
