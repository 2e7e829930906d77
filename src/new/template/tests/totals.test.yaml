given:
  - {stage: orders, path: totals/orders.csv}
when:
  job: ../jobs/totals.yaml
then:
  - {stage: report, path: totals/report.csv, ordered: true}
