package resp

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The commands that describe the server.

func (s *session) info(_ *command, args [][]byte) {
	counts := &s.server.Counts
	wanted := func(section string) bool {
		return len(args) == 1 || slices.ContainsFunc(args[1:], func(arg []byte) bool {
			return slices.Contains([]string{strings.ToLower(section), "all", "default", "everything"}, lower(arg))
		})
	}
	var sections []string
	add := func(section, format string, values ...any) {
		if wanted(section) {
			sections = append(sections, "# "+section+"\r\n"+strings.ReplaceAll(fmt.Sprintf(format, values...), " ", "\r\n")+"\r\n")
		}
	}
	add("Server", "redis_version:%s server_name:nodup redis_mode:standalone process_id:%d uptime_in_seconds:%d",
		redisVersion, os.Getpid(), time.Since(s.server.began)/time.Second)
	add("Clients", "connected_clients:%d maxclients:%d", counts.Connected.Load(), s.server.options.MaxConnections)
	add("Memory", "maxmemory:0 maxmemory_policy:noeviction")
	add("Persistence", "loading:0")
	add("Stats", "total_connections_received:%d total_commands_processed:%d rejected_connections:%d evicted_keys:0",
		counts.Accepted.Load(), counts.Commands.Load(), counts.Refused.Load())
	add("Replication", "role:master connected_slaves:0")
	add("Cluster", "cluster_enabled:0")
	s.reply.page(strings.Join(sections, "\r\n"))
}

// config answers CONFIG GET with the settings under which Redis would behave as this server does.
func (s *session) config(_ *command, args [][]byte) {
	o := &s.server.options
	settings := map[string]string{
		"save": "", "appendonly": "yes", "appendfsync": "always", "maxmemory": "0", "maxmemory-policy": "noeviction",
		"databases": strconv.Itoa(databases), "proto-max-bulk-len": strconv.Itoa(maxArgBytes),
		"maxclients": fmt.Sprint(o.MaxConnections), "timeout": fmt.Sprint(int64(o.IdleTimeout.Seconds())),
	}
	maps.DeleteFunc(settings, func(name, _ string) bool {
		return !slices.ContainsFunc(args[2:], func(pattern []byte) bool {
			match, _ := path.Match(lower(pattern), name)
			return match
		})
	})
	s.reply.pairs(len(settings))
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		s.reply.text(name, settings[name])
	}
}

// names lists the commands, or with a prefix such as "client|" its subcommands.
func (s *session) names(prefix string) (names []string) {
	for name := range s.server.commands {
		if rest, ok := strings.CutPrefix(name, prefix); ok && !strings.Contains(rest, "|") {
			names = append(names, rest)
		}
	}
	slices.Sort(names)
	return names
}

func (s *session) help(c *command, _ [][]byte) {
	s.reply.lines(s.names(strings.TrimSuffix(c.name, "help"))...)
}

func (s *session) countCommands(*command, [][]byte) { s.reply.integer(int64(len(s.names("")))) }

func (s *session) listCommands(*command, [][]byte) {
	names := s.names("")
	s.reply.array(len(names))
	s.reply.text(names...)
}

// docs answers COMMAND DOCS with an empty map, so that redis-cli shows no error.
func (s *session) docs(*command, [][]byte) { s.reply.pairs(0) }

// describe answers COMMAND and COMMAND INFO.
func (s *session) describe(_ *command, args [][]byte) {
	names := s.names("")
	if len(args) > 2 {
		names = nil
		for _, arg := range args[2:] {
			names = append(names, lower(arg))
		}
	}
	s.reply.array(len(names))
	for _, name := range names {
		s.describeOne(s.server.commands[name])
	}
}

func (s *session) describeOne(c *command) {
	if c == nil || s.reply.overflowed() {
		s.reply.null()
		return
	}
	s.reply.array(10)
	s.reply.text(c.name)
	s.reply.integer(int64(c.arity))
	// first and last are the positions of the command's keys among its arguments.
	var first, last int64 = 1, 1
	switch {
	case c.traits&reads != 0:
		s.reply.lines("readonly")
	case c.traits&(writes|leases) != 0:
		s.reply.lines("write")
	default:
		s.reply.lines()
		first = 0
		last = 0
	}
	step := first
	switch {
	case c.traits&(scripting|keyless) != 0:
		first = 0
		last = 0
		step = 0
	case c.traits&manyKeys != 0:
		last = -1
	case c.traits&keyValuePairs != 0:
		last = -1
		step = 2
	}
	for _, n := range [...]int64{first, last, step} {
		s.reply.integer(n)
	}
	for range 4 { // categories, tips, key specifications and subcommands
		s.reply.array(0)
	}
}
