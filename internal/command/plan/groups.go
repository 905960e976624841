package plan

// groups holds each set of two or more rows that agree in some fields, in the
// order of the input. Leaving out the rows that stand alone makes a good key cheap to test.
type groups [][]int32

// repeats counts the rows that are not their group's first.
func (g groups) repeats() (n int) {
	for _, rows := range g {
		n += len(rows) - 1
	}
	return n
}

// A tally counts the rows with one value while a group is being split. place is the position of
// their new group, counted from 1.
type tally struct{ rows, place int32 }

// all returns the rows that pass a test, as one group.
func (s *Sample) all(test func(row int32) bool) groups {
	rows := make([]int32, 0, s.rows)
	for row := range int32(s.rows) {
		if test(row) {
			rows = append(rows, row)
		}
	}
	if len(rows) < 2 {
		return nil
	}
	return groups{rows}
}

func anyRow(int32) bool { return true }

// split divides groups further, by fields. Absent is a value like any other.
func (s *Sample) split(g groups, fields ...*field) groups {
	for _, f := range fields {
		if !f.varies() {
			continue
		}
		if len(s.tallies) < len(f.values) {
			s.tallies = make([]tally, len(f.values))
		}
		var parts groups
		for _, rows := range g {
			parts = splitRows(parts, rows, f.ids, s.tallies)
		}
		g = parts
	}
	return g
}

func splitRows(parts groups, rows []int32, ids []uint32, tallies []tally) groups {
	for _, row := range rows {
		tallies[ids[row]].rows++
	}
	for _, row := range rows {
		switch t := &tallies[ids[row]]; {
		case t.rows == 1:
		case t.place == 0:
			parts = append(parts, append(make([]int32, 0, t.rows), row))
			t.place = int32(len(parts))
		default:
			parts[t.place-1] = append(parts[t.place-1], row)
		}
	}
	for _, row := range rows {
		tallies[ids[row]] = tally{}
	}
	return parts
}

// firsts returns, for each row, the first row of its group, or the row itself if it is in none.
func (g groups) firsts(rows int) []int32 {
	first := make([]int32, rows)
	for row := range first {
		first[row] = int32(row)
	}
	for _, rows := range g {
		for _, row := range rows {
			first[row] = rows[0]
		}
	}
	return first
}
