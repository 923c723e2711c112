# The defaults. The exporter reloads this file when it changes; config/ has examples.
host:
  enabled: true

cgroups:
  enabled: true
