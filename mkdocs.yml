site_name: bayes_surv
site_description: Bayesian joint frailty-copula survival analysis

theme:
  name: mkdocs
  highlightjs: false  # it would load from the network
  navigation_depth: 3

exclude_docs: |
  /option_tables.py
  __pycache__/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

# Formulas must also render on GitHub, which takes a backslash before punctuation for an escape.
# So write "\ " for a space, and \lt, \gt and \mid for their signs.
markdown_extensions:
  - pymdownx.arithmatex:
      generic: true

# KaTeX 0.19.6 and six of its fonts are kept here, so that the manual loads nothing from the network.
extra_css:
  - assets/katex/katex.min.css
extra_javascript:
  - assets/katex/katex.min.js
  - assets/formulas.js

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Overview: index.md
  - Guides:
      - A trial: guides/trial.md
      - A meta-analysis: guides/meta-analysis.md
      - An economic evaluation: guides/economic-evaluation.md
      - Subscribers: guides/subscribers.md
      - Events that recur: guides/recurrent-events.md
      - Extending in PyMC: guides/extending.md
  - Reference:
      - Concepts: concepts.md
      - Files, dates and long tables: files.md
      - Preparing data: data.md
      - Grids, renewals and intervals: coarse-times.md
      - Kaplan-Meier: kaplan-meier.md
      - Customers and patients over time: over-time.md
      - The model: model.md
      - Copulas and frailties: copulas.md
      - Baselines: baselines.md
      - Parameters and priors: priors.md
      - Fitting: fitting.md
      - Groups within groups: groups.md
      - Illness-death: illness-death.md
      - Large data: large-data.md
      - Checks and comparison: checks.md
      - When a check fails: refining.md
      - Prediction: prediction.md
      - Forecasts and backtests: forecasting.md
      - Survival past the data: extrapolation.md
      - Meta-analysis: meta-analysis.md
      - Simulation and sensitivity: studies.md
      - Extending: extending.md
      - The report: report.md
      - Command line and analysis files: command-line.md
      - Drafting an analysis file: init.md
      - Saved fits: saved-fits.md
      - API: api.md
  - About:
      - Validation: validation.md
      - Performance: performance.md
      - Limits: limits.md
      - Comparison with other tools: coming-from.md
      - Architecture: architecture.md
