//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"example.com/nodup/internal/testing/testenv"
)

// pythonWithRedis installs the pinned redis-py under .cache, unless it is there.
func pythonWithRedis(t testing.TB) string {
	testenv.RedisProgram(t, "redis-cli") // Those who test without Redis do not want its clients either.
	const venv, requirements = "../../.cache/venv", "../../examples/gate/requirements.txt"
	python := filepath.Join(venv, "bin", "python")
	if _, err := os.Stat(filepath.Join(venv, "bin", "pip")); err != nil {
		outputOf(t, "python3", "-m", "venv", venv)
	}
	outputOf(t, python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--requirement", requirements)
	return python
}

func TestServeRedissOwnTools(t *testing.T) {
	cli, benchmark := testenv.RedisProgram(t, "redis-cli"), testenv.RedisProgram(t, "redis-benchmark")
	s := startGate(t, "--state", t.TempDir(), "--token", "sesame")
	at := []string{"-h", "127.0.0.1", "-p", s.port(), "-a", "sesame"}
	for _, flags := range []string{"-t ping,set,get", "-3 -P 16 -r 10 SET key:__rand_int__ 1 NX EX 86400"} {
		output := outputOf(t, benchmark, append(at, strings.Fields("-q -n 500 -c 5 "+flags)...)...)
		if !strings.Contains(output, "requests per second") || strings.Contains(output, "WARNING") || strings.Contains(output, "ERR") {
			t.Error(output)
		}
	}
	for command, want := range map[string]string{
		"GET key:000000000007":    "1\n",
		"-3 --no-raw GET absent":  "(nil)\n",
		"-n 1 SET key:1 v NX":     "OK\n",
		"-3 CONFIG GET maxmemory": "maxmemory 0\n",
	} {
		if got := outputOf(t, cli, append(at, strings.Fields("--no-auth-warning "+command)...)...); got != want {
			t.Errorf("%s: %q, want %q", command, got, want)
		}
	}
	if got := outputOf(t, "sh", append([]string{"-c", `printf 'SET a 1\r\nSET b 2\r\n' | "$0" "$@" --pipe`, cli}, at...)...); !strings.Contains(got, "errors: 0, replies: 2") {
		t.Error(got)
	}
}

// onEveryStore gives test the URLs of two servers that share their keys. A directory has only one, which it gets twice.
func onEveryStore(t *testing.T, test func(t *testing.T, url, otherURL string)) {
	start := func(t *testing.T, flags ...string) string {
		return strings.Replace(startGate(t, append(flags, "--token", "sesame")...).resp, "//", "//:sesame@", 1)
	}
	t.Run("directory", func(t *testing.T) {
		url := start(t, "--state", t.TempDir())
		test(t, url, url)
	})
	for name, address := range map[string]func(testing.TB) string{"redis": testenv.Redis, "postgres": testenv.Postgres} {
		t.Run(name, func(t *testing.T) {
			store := address(t)
			test(t, start(t, "--store", store), start(t, "--store", store))
		})
	}
}

func TestServePython(t *testing.T) {
	python := pythonWithRedis(t)
	onEveryStore(t, func(t *testing.T, url, otherURL string) {
		key := testenv.Name(t)
		outputOf(t, python, "testdata/redis_py.py", url, otherURL, key)
		for _, want := range []string{"working on " + key + "\ndone\n", "done\n"} {
			if got := outputOf(t, python, "../../examples/gate/once.py", url, key); got != want {
				t.Errorf("%q, want %q", got, want)
			}
		}
	})
}

func TestServeRedlock(t *testing.T) {
	onEveryStore(t, func(t *testing.T, url, otherURL string) {
		cmd := clientCommand(t, "node/redlock_client.js", url, otherURL, testenv.Name(t))
		if output, err := cmd.CombinedOutput(); err != nil || string(output) != "released\n" {
			t.Errorf("%v\n%s", err, output)
		}
	})
}

func TestTheRedisProtocolHasNoIdleTimeoutUnlessAsked(t *testing.T) {
	for want, flags := range map[string][]string{"0": nil, "90": {"--idle-timeout", "90s"}} {
		s := startGate(t, append(flags, "--state", t.TempDir())...)
		if got, err := s.redis(redis.Options{}).ConfigGet(t.Context(), "timeout").Result(); got["timeout"] != want {
			t.Errorf("%q: %v, %v", flags, got, err)
		}
	}
}
