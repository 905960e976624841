package file

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"

	"example.com/nodup/internal/format"
)

// Open implements [nodup.Source]. It looks at every input, so that one which is
// missing or has other columns is refused before anything is written.
func (s *Source) Open(position json.RawMessage) error {
	s.init()
	if position != nil {
		if err := json.Unmarshal(position, &s.positions); err != nil {
			return err
		}
	}
	inputs, err := s.number()
	if err != nil {
		return err
	}
	known := s.recall(inputs)
	for _, in := range inputs {
		if !IsStream(in.name) {
			if err := s.plan(in, known); err != nil {
				return err
			}
		} else if !s.ResumeOnly {
			s.inputs = append(s.inputs, in)
		}
	}
	for _, in := range s.inputs {
		delete(known.byInput, in.number)
	}
	s.positions.Files = slices.DeleteFunc(s.positions.Files, func(p *place) bool {
		if known.byInput[p.Input] == nil {
			return true // added again below
		}
		_, err := os.Stat(s.Path(p.Input))
		return p.End != nil && !s.ResumeOnly && errors.Is(err, os.ErrNotExist)
	})
	// The backlog goes first: the outputs may hold its lines, and its clock is not for other events.
	backlog := slices.DeleteFunc(slices.Clone(s.inputs), func(in *input) bool { return !in.backlog })
	s.inputs = append(backlog, slices.DeleteFunc(s.inputs, func(in *input) bool { return in.backlog })...)
	for _, in := range s.inputs {
		if in.place != nil {
			s.positions.Files = append(s.positions.Files, in.place)
		}
	}
	return nil
}

// number gives each path the number that it had before. One that is named twice is two inputs.
func (s *Source) number() (inputs []*input, err error) {
	numbers := map[string][]int64{}
	for number, path := range s.positions.Names {
		numbers[path] = append(numbers[path], int64(number))
	}
	for _, name := range s.Paths {
		path := name
		if name != Standard {
			if path, err = filepath.Abs(name); err != nil {
				return nil, err
			}
		}
		if len(numbers[path]) == 0 {
			numbers[path], s.positions.Names = []int64{int64(len(s.positions.Names))}, append(s.positions.Names, path)
		}
		in := &input{name: name, path: name, number: numbers[path][0], options: s.Format}
		numbers[path], s.names[in.number], inputs = numbers[path][1:], name, append(inputs, in)
	}
	return inputs, nil
}

// knownPlaces are those of earlier runs.
type knownPlaces struct {
	byInput map[int64][]*place
	// byHead has those that this run does not find under their old names.
	byHead map[uint32][]*place
}

func (s *Source) recall(inputs []*input) knownPlaces {
	named := map[int64]bool{}
	for _, in := range inputs {
		_, err := os.Stat(in.name)
		named[in.number] = err == nil
	}
	known := knownPlaces{map[int64][]*place{}, map[uint32][]*place{}}
	for _, p := range s.positions.Files {
		if known.byInput[p.Input] = append(known.byInput[p.Input], p); !named[p.Input] && p.HeadBytes > 0 {
			known.byHead[p.Head] = append(known.byHead[p.Head], p)
		}
	}
	return known
}

// plan queues a file, after its rotated forerunners.
func (s *Source) plan(in *input, known knownPlaces) error {
	places := known.byInput[in.number]
	f, err := os.Open(in.name)
	if errors.Is(err, os.ErrNotExist) && s.Follow && s.planRotated(in, places, nil) {
		in.older.rotated = false // It is still the newest, until a file takes its name.
		return nil
	} else if err != nil && s.ResumeOnly {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if in.planned, err = f.Stat(); err != nil {
		return err
	}
	if in.planned.IsDir() {
		return fmt.Errorf("%s is a directory; name the files in it, as in %s", in.name, filepath.Join(in.name, "*"))
	}
	c, _ := codecFor(in.name)
	if err := s.findPlace(in, f, c, known); err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	s.planRotated(in, slices.DeleteFunc(slices.Clone(places), func(p *place) bool { return p == in.place }), in.planned)
	resumed := in.place != nil
	if !resumed && s.ResumeOnly {
		return nil
	} else if !resumed {
		in.place = &place{Input: in.number}
	}
	if err := in.place.identify(f, s.Format); err != nil {
		return err
	}
	s.enqueue(in, resumed)
	if end := in.place.End; end != nil && end.Size != in.planned.Size() {
		in.place.End = nil
		// It has grown since a run finished it, and nothing in it came after its last write.
		if written := in.planned.ModTime(); written.Before(s.clock.began) {
			in.since = written
		}
	}
	in.exhausted = in.place.End != nil
	if s.Follow || s.Format.Name != format.CSV && s.Format.Name != format.TSV {
		return nil
	}
	start, err := readStart(io.NewSectionReader(f, 0, math.MaxInt64), c, s.Format)
	if err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	return s.checkColumns(in.name, start.layout)
}

// findPlace gives in the place that an earlier run had in f, under this name or another.
func (s *Source) findPlace(in *input, f *os.File, c *codec, known knownPlaces) error {
	inode, _, _ := status(f)
	if places := known.byInput[in.number]; len(places) > 0 {
		p := places[len(places)-1]
		switch kin, err := p.kinship(f, c, s.Format); {
		case err != nil:
			return err
		// Logs may begin alike, with a header or a banner, so the very file is preferred to a like one.
		case kin == continued && (!p.Following || inode == p.Inode ||
			p.Offset > 0 && !slices.ContainsFunc(siblings(in.name), func(c sibling) bool { return s.isAt(p, c) })):
			in.place = p
			return nil
		case p.Following || s.ResumeOnly:
		case s.Summed && kin == lineGrown:
			return fmt.Errorf("line %d was unfinished when it was read, and reading the file again would count its rows twice; "+
				"use a new state directory to compute the totals again", p.Lines+1)
		case s.Summed:
			return errors.New("it has changed since it was read, and any rows that it had before would be counted again; " +
				"if all its rows are new, give it a new name, or else use a new state directory to compute the totals again")
		case kin == lineGrown:
			s.Log.Warn(fmt.Sprintf("line %d of %s was unfinished when it was read, so part of it may be in the output in place of the whole; "+
				"the file is read again from its start, and --follow would have waited", p.Lines+1, in.name))
		default:
			s.Log.Info(in.name + " has changed, so it is read from its start")
		}
	}
	head, _, err := headChecksum(f, headBytes)
	for i, p := range known.byHead[head] {
		// Once a file has been read to its end, only that very file may be taken for it: a like one may hold new events.
		if p.End != nil && (inode == 0 || inode != p.Inode) {
			continue
		}
		if kin, _ := p.kinship(f, c, s.Format); kin == continued {
			known.byHead[head] = slices.Delete(known.byHead[head], i, i+1)
			in.place, p.Input = p, in.number
			break
		}
	}
	return err
}

func (s *Source) enqueue(in *input, resumed bool) {
	if in.backlog = resumed && in.place.End == nil; in.backlog {
		s.backlogs++
	}
	if in.backlog && in.place.Turn {
		s.turn, s.held = in, s.positions.Held
	}
	s.Resumed = s.Resumed || resumed && in.place.Offset > 0
	s.inputs = append(s.inputs, in)
}

func (s *Source) checkColumns(name string, layout *format.Layout) error {
	switch {
	case layout == nil || layout.Header == nil:
	case s.columns == nil:
		s.columns, s.columnsOf = layout, name
	case !s.columns.SameColumns(layout.Header):
		return fmt.Errorf("%s has other columns or another delimiter, %q, than %s, %q; one output cannot hold both",
			name, format.TrimEnding(layout.Header), s.columnsOf, format.TrimEnding(s.columns.Header))
	}
	return nil
}
