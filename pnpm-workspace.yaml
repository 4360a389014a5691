packages:
  - packages/*
  - examples
allowBuilds:
  node: true
