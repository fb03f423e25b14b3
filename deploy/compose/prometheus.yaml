global:
  scrape_interval: 15s

rule_files:
  - ../monitoring/alerts.yaml

scrape_configs:
  - job_name: cubind
    static_configs:
      - targets: ["replica-1:7421", "replica-2:7421"]
