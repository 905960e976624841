package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Redis returns the URL, with a password, of the server that all tests share. Keep to keys that begin with a [Name].
func Redis(t testing.TB) string {
	t.Helper()
	return variable(t, "NODUP_TEST_REDIS")
}

// RedisTLS returns the URL at which [Redis] speaks TLS and wants a client's certificate.
func RedisTLS(t testing.TB) string {
	t.Helper()
	return variable(t, "NODUP_TEST_REDIS_TLS")
}

// RedisCluster returns the URL of the shared cluster of three primaries.
func RedisCluster(t testing.TB) string {
	t.Helper()
	return variable(t, "NODUP_TEST_REDIS_CLUSTER")
}

// RedisSentinel returns the URL of the shared sentinel, which watches a primary and its replica.
func RedisSentinel(t testing.TB) string {
	t.Helper()
	return variable(t, "NODUP_TEST_REDIS_SENTINEL")
}

// RedisProgram returns the path of redis-server, redis-cli or redis-benchmark.
func RedisProgram(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(variable(t, "NODUP_TEST_REDIS_BIN"), name)
}

// OwnRedis starts a server that the test may stop, stall or configure. Its Addr is a URL.
func OwnRedis(t testing.TB) *Server {
	t.Helper()
	return own(t, "redis", "NODUP_TEST_REDIS")
}

// OwnRedisCluster starts a cluster that the test may configure.
func OwnRedisCluster(t testing.TB) *Server {
	t.Helper()
	return own(t, "redis-cluster", "NODUP_TEST_REDIS_CLUSTER")
}

// OwnRedisSentinel starts a sentinel and its servers, which the test may fail over.
func OwnRedisSentinel(t testing.TB) *Server {
	t.Helper()
	return own(t, "redis-sentinel", "NODUP_TEST_REDIS_SENTINEL")
}

// Stall freezes a server of one process: it accepts connections and answers nothing.
func (s *Server) Stall() {
	s.t.Helper()
	s.signal("-STOP")
}

// Resume lets a stalled server go on.
func (s *Server) Resume() {
	s.t.Helper()
	s.signal("-CONT")
}

func (s *Server) signal(name string) {
	s.t.Helper()
	pid, err := os.ReadFile(filepath.Join(s.Home(), "pid"))
	if err == nil {
		err = exec.Command("kill", name, strings.TrimSpace(string(pid))).Run()
	}
	if err != nil {
		s.t.Fatalf("kill %s: %v", name, err)
	}
}
