package monitor

import "example.com/nodup/internal/differ"

// AddDifferences adds the metrics of a sample of dropped records.
func (m *Monitor) AddDifferences(report func() differ.Report) {
	m.Add(Metric{
		Name: "nodup_compared_duplicates_total", Help: "Dropped records that were sampled, and compared with their originals.",
		Read: func() []Sample { return []Sample{Of(report().Compared)} },
	}, Metric{
		Name: "nodup_differing_duplicates_total", Help: "Compared records that differ from their originals in more than retry fields.",
		Read: func() []Sample { return []Sample{Of(report().Differing)} },
	}, Metric{
		Name: "nodup_differing_fields_total", Help: "Compared records that differ from their originals, by field.", Labels: []string{"field"},
		Read: func() (samples []Sample) {
			for _, f := range report().Fields {
				samples = append(samples, Of(f.Records, f.Field))
			}
			return samples
		},
	})
}
