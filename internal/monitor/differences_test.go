package monitor

import (
	"testing"

	"example.com/nodup/internal/record/differ"
)

func TestMetricsNameFieldsButNoData(t *testing.T) {
	m := New("run", "test")
	m.AddDifferences(func() differ.Report {
		return differ.Report{Compared: 9, Differing: 5, Fields: []differ.FieldCount{
			{Field: "meta.line2", Records: 3}, {Field: `balances."ann@example.com".total`, Records: 2}, {Field: "balances.u10442", Records: 1},
		}}
	})
	wantMetrics(t, m, map[string]float64{
		"nodup_compared_duplicates_total": 9, "nodup_differing_duplicates_total": 5,
		`nodup_differing_fields_total{field="meta.line2"}`: 3, `nodup_differing_fields_total{field="balances.*"}`: 3,
	})
}
