package file

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// knownPlaces are those of earlier runs.
type knownPlaces struct {
	byInput map[int64][]*place
	// byHead has those that this run does not find under their old names.
	byHead map[uint32][]*place
	// byBase has the short ones of those by the last part of their names, as their heads change when they grow.
	byBase map[string][]*place
}

func (s *Source) recall(inputs []*input) knownPlaces {
	named := map[int64]bool{}
	for _, in := range inputs {
		_, err := os.Stat(in.name)
		named[in.number] = err == nil
	}
	known := knownPlaces{map[int64][]*place{}, map[uint32][]*place{}, map[string][]*place{}}
	for _, p := range s.history.inOrder() {
		known.byInput[p.Input] = append(known.byInput[p.Input], p)
		if named[p.Input] || p.HeadBytes == 0 {
			continue
		}
		known.byHead[p.Head] = append(known.byHead[p.Head], p)
		if p.HeadBytes < headBytes && s.Table != "" {
			base := filepath.Base(s.Path(p.Input))
			known.byBase[base] = append(known.byBase[base], p)
		}
	}
	return known
}

// remove takes out a place that was known under this path.
func (k knownPlaces) remove(p *place, path string) {
	isIt := func(other *place) bool { return other == p }
	base := filepath.Base(path)
	k.byInput[p.Input] = slices.DeleteFunc(k.byInput[p.Input], isIt)
	k.byHead[p.Head] = slices.DeleteFunc(k.byHead[p.Head], isIt)
	k.byBase[base] = slices.DeleteFunc(k.byBase[base], isIt)
}

// findPlace gives in the place that an earlier run had in f, under this name or another.
func (s *Source) findPlace(in *input, f *os.File, c *codec, known knownPlaces) error {
	if places := known.byInput[in.number]; len(places) > 0 {
		if err := s.findByName(in, f, c, places[len(places)-1]); err != nil || in.place != nil {
			return err
		}
	}
	return s.findMoved(in, f, c, known)
}

// findByName gives in the place p, which was in the file of this name, if f is still that file.
func (s *Source) findByName(in *input, f *os.File, c *codec, p *place) error {
	kin, err := p.kinship(f, c, s.Format)
	if kin == rewritten && s.Table != "" {
		kin = continued
	}
	switch {
	case err != nil:
		return err
	case kin == continued && s.isFollowedFile(in, f, p):
		in.place = p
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
	return nil
}

// isFollowedFile prefers the very file that was followed to a like one, as logs may begin alike, with a header or a banner.
func (s *Source) isFollowedFile(in *input, f *os.File, p *place) bool {
	if inode, _, _ := status(f); !p.Following || inode == p.Inode {
		return true
	}
	return p.Offset > 0 && !slices.ContainsFunc(siblings(in.name), func(c sibling) bool { return s.isAt(p, c) })
}

// findMoved gives in the place that an earlier run had in f under another name.
//
// Once a file has been read to its end, its content alone does not identify it, since a like file may hold new events.
// It must also be the very file, or have kept its time of writing, as it does when it is moved to another file system.
func (s *Source) findMoved(in *input, f *os.File, c *codec, known knownPlaces) error {
	head, _, err := headChecksum(f, headBytes)
	if err != nil {
		return err
	}
	inode, _, _ := status(f)
	now := *endOf(in.planned)
	var twin *place
	candidates := slices.Clone(known.byHead[head])
	for _, p := range known.byBase[filepath.Base(in.name)] {
		if p.Head != head && s.isNamedAlike(in, p) {
			candidates = append(candidates, p)
		}
	}
	for _, p := range candidates {
		isSame := p.End == nil || inode != 0 && inode == p.Inode || *p.End == now
		isNamedAlike := s.isNamedAlike(in, p)
		if !isSame && !isNamedAlike && (!s.Summed || twin != nil || p.End.Size != now.Size) {
			continue
		}
		// A file that cannot be read is no kin, and reading it will tell why.
		kin, _ := p.kinship(f, c, s.Format)
		if kin == continued && isSame || isNamedAlike && (kin == continued || kin == rewritten) {
			known.remove(p, s.Path(p.Input))
			p.Input = in.number
			s.history.add(p)
			in.place = p
			return nil
		}
		if kin == rewritten && s.Summed {
			twin = p
		}
	}
	if twin != nil {
		return fmt.Errorf("it has the very rows of %s, which were counted and are no longer there; "+
			"if it is that file, give it its old name, and if its rows are new, add an empty line to it", s.Path(twin.Input))
	}
	return nil
}

// isNamedAlike reports whether in has, within its table, the name that p's file had.
func (s *Source) isNamedAlike(in *input, p *place) bool {
	if s.Table == "" {
		return false
	}
	name, err := filepath.Rel(s.Table, in.name)
	if name == "." {
		name = filepath.Base(in.name)
	}
	return err == nil && strings.HasSuffix(s.Path(p.Input), string(filepath.Separator)+name)
}
