package monitor

import (
	"regexp"
	"slices"

	"example.com/nodup/internal/record/differ"
)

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
		Read: func() []Sample { return fieldSamples(report().Fields) },
	})
}

// dataInName matches the end of a path through an object whose members are named by ids or addresses.
var dataInName = regexp.MustCompile(`(?s)\.("[^"]*|[^."]*)(\w@|\d{3}|[0-9a-f]{8}).*`)

// fieldSamples returns a sample for each field. It masks the names that dataInName matches, since
// the metrics can be read without a token.
func fieldSamples(fields []differ.FieldCount) (samples []Sample) {
	for _, f := range fields {
		label := dataInName.ReplaceAllString(f.Field, ".*")
		if i := slices.IndexFunc(samples, func(s Sample) bool { return s.Labels[0] == label }); i >= 0 {
			samples[i].Value += float64(f.Records)
		} else {
			samples = append(samples, Of(f.Records, label))
		}
	}
	return samples
}
