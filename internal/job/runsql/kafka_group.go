package runsql

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.com/nodup/internal/connector/kafka"
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/store/manifest"
)

func (q *query) isStateless() bool { return len(q.Stages) == 1 }

func (q *query) isBetweenTopics() bool { return q.Source.IsTopic() && q.Sink.IsTopic() }

// nameGroup gives a query on Kafka its group, which no other of the script has.
func (t *Topics) nameGroup(q *query, number int) {
	j := &q.Job
	switch {
	case !q.UsesKafka():
		return
	case j.DryRun && q.Sink.IsTopic():
		j.State = "" // Only the changelog can vouch for it.
	case t.Group != "" && number > 1:
		j.Group = fmt.Sprintf("%s-query-%d", t.Group, number)
	case t.Group != "":
		j.Group = t.Group
	case j.State != "" && q.Sink.IsTopic():
		j.Group = cmp.Or(j.SavedGroup(), kafka.WorkerGroup(j.State))
	}
	j.Group = cmp.Or(j.Group, defaultGroup(q.Query, number))
}

// groupPrefix begins the default groups of all queries that have the same topics.
func groupPrefix(q *plan.Query) string {
	name := "nodup-sql"
	for _, table := range []*plan.Endpoint{&q.Source.Endpoint, &q.Sink.Endpoint} {
		if table.IsTopic() {
			name += fmt.Sprintf("-%.85s", table.Options["topic"])
		}
	}
	return name + "-"
}

func defaultGroup(q *plan.Query, number int) string {
	text := fmt.Sprintln(number, q.Fingerprint())
	for _, table := range []*plan.Endpoint{&q.Source.Endpoint, &q.Sink.Endpoint} {
		if path := table.Options["path"]; path != "" {
			path, _ = filepath.Abs(path) // If this fails, so will opening it.
			text += path
		}
	}
	return fmt.Sprintf("%s%.6x", groupPrefix(q), sha256.Sum256([]byte(text)))
}

// joinGroup names a query's group, and makes sure that it does not start again by accident.
func (s *Session) joinGroup(ctx context.Context, q *query, number int) error {
	s.Topics.nameGroup(q, number)
	if !q.isBetweenTopics() || q.Job.DryRun {
		return nil
	}
	q.shareStateDirectory()
	if s.Topics.Group != "" {
		return nil
	}
	return s.refuseEditedQuery(ctx, q)
}

// shareStateDirectory lets a query without state keep its directory when an edit moves it between workers and
// a publisher. These have directories of different kinds, so the one that comes second has its own inside the first's.
func (q *query) shareStateDirectory() {
	j := &q.Job
	if j.State == "" || !q.isStateless() {
		return
	}
	format, _, err := manifest.Peek(q.Env.FS, j.State)
	wasWorker := format.Kind == kafka.WorkerFormat.Kind
	isWorker := q.Unsplittable() == ""
	if err == nil && wasWorker != isWorker {
		j.State = filepath.Join(j.State, "edited")
	}
}

// refuseEditedQuery stops a new default group whose topics another default group has joined before.
// An edit changes the default, and only the user knows whether this is that query or a second one.
func (s *Session) refuseEditedQuery(ctx context.Context, q *query) error {
	out, err := tableCluster(&q.Job, &q.Sink.Endpoint)
	if err != nil {
		return err
	}
	var ours []string
	for _, other := range s.Script.Queries {
		if !other.Explained {
			ours = append(ours, defaultGroup(other, len(ours)+1))
		}
	}
	isDefault := regexp.MustCompile("^" + regexp.QuoteMeta(groupPrefix(q.Query)) + "[0-9a-f]{12}$")
	earlier, err := out.Predecessors(ctx, q.Job.Group, func(group string) bool {
		return group == q.Job.Group || isDefault.MatchString(group) && !slices.Contains(ours, group)
	})
	if err != nil || len(earlier) == 0 {
		return err
	}
	alone := ""
	if len(ours) > 1 {
		alone = ", with this query in a script of its own"
	}
	return fmt.Errorf("another query has written %s from %s, so this one may be an edit of it that would write everything again; "+
		"to go on from where that stopped, give --group %s, or to start from the beginning, --group %s%s",
		out.Address.Topic, q.Source.Options["topic"], strings.Join(earlier, " or --group "), q.Job.Group, alone)
}
