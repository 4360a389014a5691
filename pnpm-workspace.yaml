packages:
  - packages/*
allowBuilds:
  node: true
