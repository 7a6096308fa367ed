site_name: jevoss
site_description: Measure how often a typed decision model is right, and what makes it change its mind
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
markdown_extensions: [tables, pymdownx.superfences]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Start: index.md
  - How to:
      - Use your own data: own-data.md
      - Reach a model: targets.md
      - Act on findings: findings.md
      - Attack your model: attack.md
      - Compare models: compare.md
      - Tune a model: tune.md
      - Choose a threshold: threshold.md
      - Gate a release: ci.md
      - Share a report: reports.md
      - Serve a fix: serve.md
      - Repeat published studies: studies.md
      - Come from JevOss 0.1: from-jevoss-0.1.md
  - Understand:
      - Probes: probes.md
      - Metrics: metrics.md
      - Verdicts and intervals: method.md
      - Models without a server: local.md
      - Speed: speed.md
      - Limits: limits.md
  - Reference:
      - Commands: commands.md
      - JSON: json.md
      - Python: python.md
      - Suites and items: suites.md
      - Runs: runs.md
      - Plugins: plugins.md
      - Architecture: architecture.md
