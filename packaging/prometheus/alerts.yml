# SPDX-License-Identifier: GPL-2.0-only
# Alerts on what dctcp-ext-metrics.timer writes. dctcpctl(8) has each finding.
groups:
  - name: dctcp-ext
    rules:
      - alert: DctcpExtStaleRoute
        expr: dctcp_ext_finding{name="stale-route"} == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} sends packets by a route that is out of date"
          description: Run "dctcpctl enable" there.

      # diagnose takes three stalls in ten seconds as proof. Kept up for ten
      # minutes, a third of that rate is no accident.
      - alert: DctcpExtStalls
        expr: avg_over_time(dctcp_ext_stalls_per_second[10m]) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "TCP on {{ $labels.instance }} stalls for 200 ms in {{ $labels.direction }}"
          description: Run "dctcpctl check --interval 60s" there for the peers and the cure.

      # An average, because a finding that rests on counters comes and goes
      # with the traffic.
      - alert: DctcpExtFinding
        expr: avg_over_time(dctcp_ext_finding{name!~"stale-route|stalls"}[10m]) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "dctcpctl check finds {{ $labels.name }} on {{ $labels.instance }}"
          description: Run "dctcpctl check --interval 60s" there for the cure.

      - alert: DctcpExtSpuriousTimeouts
        expr: >-
          rate(fine_rto_spurious_timeouts_total[10m]) > 10 and
          rate(fine_rto_spurious_timeouts_total[10m]) > rate(fine_rto_timeouts_total[10m]) / 2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Most fine timeouts on {{ $labels.instance }} are spurious"
          description: Raise net.fine_rto.min_us there.

      - alert: DctcpExtMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?dctcp-ext.prom"} > 600
        labels:
          severity: warning
        annotations:
          summary: "The metrics of dctcp-ext on {{ $labels.instance }} are out of date"
          description: See "systemctl status dctcp-ext-metrics" there.
