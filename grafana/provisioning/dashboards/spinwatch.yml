apiVersion: 1
providers:
  - name: spinwatch
    folder: Spinwatch
    type: file
    options:
      path: /var/lib/grafana/dashboards/spinwatch
