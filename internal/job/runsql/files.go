package runsql

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/nodup"
	"example.com/nodup/internal/connector/file"
	"example.com/nodup/internal/record/format"
	"example.com/nodup/internal/sql/codec"
	"example.com/nodup/internal/sql/engine"
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/sql/syntax"
)

// checkFiles refuses a source that is missing, unless an earlier query has written there, and one that would read this run's own files.
func (s *Session) checkFiles(q *plan.Query, written, others []string) error {
	source, sink := q.Source.Options["path"], q.Sink.Options["path"]
	_, err := os.Stat(source)
	if err != nil && source != file.Standard && !slices.ContainsFunc(written, func(dir string) bool { return isWithin(dir, source) }) {
		return syntax.Errorf(q.Source.Pos, "%s cannot be read: %v", q.Source.Table, err)
	}
	if info, err := os.Stat(sink); err == nil && !info.IsDir() {
		return syntax.Errorf(q.Sink.Pos, "%s is a file, and the 'path' of a table that is written to names a directory, as in Flink", sink)
	}
	for _, path := range append([]string{sink, s.Job.State, s.Job.Invalid}, others...) {
		if path != file.Standard && isWithin(path, source) && !file.IsStream(source) {
			return syntax.Errorf(q.Source.Pos, "%s reads %s, so %s would be both an input and an output; write elsewhere", q.Source.Table, source, path)
		}
	}
	j := s.Job
	j.Inputs = []string{source}
	if q.Sink.Connector != plan.Result && q.Sink.Connector != plan.Print {
		j.Out = sink
	}
	return j.CheckOverlap(s.Env.Stdin, s.Env.Stdout, others...)
}

// isWithin reports whether path is dir or lies below it, under whatever name, and whether or not they exist yet.
func isWithin(path, dir string) bool {
	if path == "" || dir == "" {
		return false
	}
	path, _ = filepath.Abs(path)
	dir, _ = filepath.Abs(dir)
	for outer, absent := os.Stat(dir); ; path = filepath.Dir(path) {
		if info, err := os.Stat(path); path == dir || err == nil && absent == nil && os.SameFile(info, outer) {
			return true
		} else if path == filepath.Dir(path) {
			return false
		}
	}
}

// filesUnder lists a directory in order of name. Like Flink, it passes over names that begin with . or _.
func filesUnder(path string) (paths []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.ContainsAny(entry.Name()[:1], "._"); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden:
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case !entry.IsDir():
			paths = append(paths, filepath.Join(path, name))
		}
		return nil
	})
	return paths, err
}

func (q *query) readFiles() (err error) {
	j, f := &q.Job, q.Source.Value.Format
	j.Inputs, err = filesUnder(q.Source.Options["path"])
	if err != nil {
		return err
	} else if j.Inputs == nil {
		q.Env.Log.Warn(fmt.Sprintf("%s has no files for %s to read", q.Source.Options["path"], q.Source.Table))
	}
	for _, path := range j.Inputs {
		if err := file.CheckInputName(path); err != nil {
			return err
		}
	}
	o := format.Options{Name: format.JSONL, MaxRecordBytes: j.MaxRecordBytes, Unparsed: true}
	switch {
	case f.Name == codec.CSV && f.Unquoted:
		o.Name = format.Lines
	case f.Name == codec.CSV:
		o.Name = format.CSV
		o.Delimiter = f.Delimiter
	case !f.IgnoreErrors && slices.ContainsFunc(j.Inputs, func(path string) bool {
		name, _ := format.ByExtension(file.Uncompressed(path))
		return name == format.JSON
	}):
		o.Name = format.JSON // It may be a document. Nothing could be read past a fault in one.
	}
	s := &file.Source{Paths: j.Inputs, Stdin: q.Env.Stdin, Format: o, Summed: q.sumsCopies(), Log: q.Env.Log}
	if s.Summed || q.Stages[0].Dedup == nil {
		s.Table = q.Source.Options["path"]
	}
	q.ReadFiles(s)
	q.options.Live = j.Endless()
	if len(q.Source.Metadata) > 0 {
		q.options.Describe = func(_ nodup.Chunk, _ int, e *nodup.Event, m *engine.Message) {
			m.Source = append(m.Source[:0], s.Path(e.Input)...)
		}
	}
	return nil
}

// sumsCopies reports whether a row that is read again can reach a total.
func (q *query) sumsCopies() bool {
	first := q.Stages[0].Dedup
	drops := first != nil && (q.TTL == 0 || first.Rule == plan.Ranked || first.Rule == plan.Upserted)
	return !drops && slices.ContainsFunc(q.Stages, func(s plan.Stage) bool { return s.Aggregate != nil })
}

// writeFiles adds the sinks that are files or standard output. later says that an earlier query may have begun them.
func (q *query) writeFiles(later bool) (err error) {
	j := &q.Job
	switch {
	case q.Sink.Connector == plan.Blackhole || q.Sink.Connector == plan.JDBC:
		j.Out = ""
	case q.Sink.Connector == plan.Filesystem && !j.DryRun:
		j.Out, err = q.part()
		if err != nil {
			return fmt.Errorf("%s cannot be written: %w", q.Sink.Table, err)
		}
	}
	sinks, err := q.FileSinks(q.last)
	if err != nil {
		return err
	}
	for name, sink := range sinks {
		sink.Append = later
		q.Pipeline.Sinks[name] = sink
		q.Closers = append(q.Closers, sink)
	}
	if j.State != "" && !j.DryRun && q.Sink.Connector == plan.Filesystem {
		q.options.Replaying = q.Pipeline.Replaying
	}
	return nil
}

// A partNote is what checkpoints say of the file that a query writes.
type partNote struct {
	Part string `json:"part"`
	// Layout describes the file's format and columns. Rows are appended only while it stays the same.
	Layout string `json:"layout"`
}

// part returns the file to write in the sink's directory: the one that the state knows, or else a new one.
func (q *query) part() (path string, err error) {
	dir, err := filepath.Abs(q.Sink.Options["path"])
	if err != nil {
		return "", err
	}
	var last partNote
	note := partNote{Layout: fmt.Sprintf("%s %q", q.Sink.Value.Name, q.Sink.Value.Delimiter)}
	for _, c := range q.Sink.Value.Columns {
		note.Layout += ", " + c.Name
	}
	if q.last != nil && json.Unmarshal(q.last.Job, &last) == nil {
		// The directory may have been moved, or copied together with the state.
		path = filepath.Join(dir, filepath.Base(last.Part))
		if last.Layout == note.Layout && (file.HoldsOutput(q.Env.FS, path, q.last.Sinks["out"], true) || path == last.Part && (!q.last.Settled || isEmpty(path))) {
			note.Part = path
		} else if !q.last.Settled {
			q.Env.Log.Warn(fmt.Sprintf("an interrupted run was writing %s, and this run writes another file; its last rows may repeat", last.Part))
		}
	}
	if note.Part == "" {
		note.Part, err = q.newPart(dir)
	}
	q.Pipeline.Job, _ = json.Marshal(note) // It has only strings.
	return note.Part, err
}

func isEmpty(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() == 0
}

// newPart claims a name that sorts after those of all earlier parts.
func (q *query) newPart(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(dir)
	if err := errors.Join(err, q.Env.FS.SyncDir(filepath.Dir(dir))); err != nil {
		return "", err
	}
	next := 0
	extension := "jsonl"
	if q.Sink.Value.Name == codec.CSV {
		extension = "csv"
	}
	for _, entry := range entries {
		var n int
		if _, err := fmt.Sscanf(entry.Name(), "part-%6d.", &n); err == nil {
			next = max(next, n+1)
		}
	}
	for ; ; next++ {
		path := filepath.Join(dir, fmt.Sprintf("part-%06d.%s", next, extension))
		if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			return path, f.Close()
		} else if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
}
