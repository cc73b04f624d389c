# SPDX-License-Identifier: GPL-2.0-only
rule_files: [../../../packaging/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'dctcp_ext_finding{instance="a",name="stale-route"}', values: 1x30}
      - {series: 'dctcp_ext_finding{instance="b",name="timer-off"}', values: 1x30}
      - {series: 'fine_rto_timeouts_total{instance="c"}', values: 0+6000x30}
      - {series: 'fine_rto_spurious_timeouts_total{instance="c"}', values: 0+5000x30}
      - {series: 'node_textfile_mtime_seconds{instance="d",file="/a/dctcp-ext.prom"}', values: 0x30}
      - {series: 'dctcp_ext_stalls_per_second{instance="f",direction="receiving"}', values: 2x30}
      - {series: 'dctcp_ext_stalls_per_second{instance="f",direction="sending"}', values: 0x30}
      - {series: 'dctcp_ext_finding{instance="f",name="stalls"}', values: 1x30}
      # A healthy host: a finding that passes, stalls that have ended or are
      # rare, and timeouts that are real.
      - {series: 'dctcp_ext_stalls_per_second{instance="e",direction="receiving"}', values: 5x15 0x14}
      - {series: 'dctcp_ext_stalls_per_second{instance="e",direction="sending"}', values: 0.02x30}
      - {series: 'dctcp_ext_finding{instance="e",name="drift"}', values: 0x25 1 0x4}
      - {series: 'dctcp_ext_finding{instance="e",name="stale-route"}', values: 0x29 1}
      - {series: 'fine_rto_timeouts_total{instance="e"}', values: 0+60000x30}
      - {series: 'fine_rto_spurious_timeouts_total{instance="e"}', values: 0+5000x30}
      - {series: 'node_textfile_mtime_seconds{instance="e",file="dctcp-ext.prom"}', values: 0+60x30}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="DctcpExtStaleRoute",instance="a"}', value: 1}
          - {labels: '{alertname="DctcpExtFinding",instance="b"}', value: 1}
          - {labels: '{alertname="DctcpExtSpuriousTimeouts",instance="c"}', value: 1}
          - {labels: '{alertname="DctcpExtMetricsStale",instance="d"}', value: 1}
          - {labels: '{alertname="DctcpExtStalls",instance="f"}', value: 1}
