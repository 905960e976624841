package redis_test

import (
	"strings"
	"testing"

	"example.com/nodup/internal/testing/testenv"
	"example.com/nodup/redis"
)

func TestMalformedAddresses(t *testing.T) {
	for url, want := range map[string]string{
		"redis://":                              "malformed",
		"redis://:secret@host:port":             "malformed",
		"redis://:12/secret@host":               "malformed",
		"redis://user:12?secret@host":           "malformed",
		"redis://user:12#secret@host":           "malformed",
		"redis://:secret@host/zero":             "malformed",
		"redis://host?password=secret%":         "malformed parameter",
		"redis://:secret@host?pool=3":           "unexpected option: pool",
		"redis://:secret@host?tls_ca=ca.pem":    "begin it with rediss",
		"rediss://:secret@host?tls_ca=absent":   "tls_ca",
		"rediss://:secret@host?tls_ca=step.lua": "no PEM certificate",
		"redis+cluster://:secret@host/1":        "only database 0",
		"redis+sentinel://host?password=secret": "master_name",
	} {
		if err := redis.CheckAddress(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error()+redis.Describe(url), "secret") {
			t.Errorf("%s, described as %s: %v", url, redis.Describe(url), err)
		}
	}
}

func TestWrongSetUpsAreRefusedAtOnce(t *testing.T) {
	single, cluster := testenv.Redis(t), testenv.RedisCluster(t)
	node, _, _ := strings.Cut(cluster, "?")
	untrusted, _, _ := strings.Cut(testenv.RedisTLS(t), "?")
	wrong := strings.NewReplacer("test-password", "wrong-password").Replace
	for url, want := range map[string]string{
		wrong(single):                   "WRONGPASS",
		wrong(cluster):                  "WRONGPASS",
		wrong(testenv.RedisSentinel(t)): "WRONGPASS",
		single + "/99":                  "DB index",
		untrusted:                       "certificate",
		strings.Replace(single, ":test-password@", "", 1):    "NOAUTH",
		strings.Replace(node, "+cluster", "", 1):             "redis+cluster://",
		strings.Replace(single, "redis", "redis+cluster", 1): "cluster support disabled",
	} {
		if _, err := redis.Open(t.Context(), url, redis.Options{MayBeDown: true}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "t-password") || strings.Contains(err.Error(), "g-password") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func FuzzAddressKeepsPasswords(f *testing.F) {
	for _, seed := range []string{"", "/", "1/", "?", "#", "%", "@", "@h/", "@h?x="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, start string) {
		if strings.Contains(start, "secret") {
			return
		}
		url := "redis://user:" + start + "secret@host"
		said := redis.Describe(url)
		if err := redis.CheckAddress(url); err != nil {
			said += err.Error()
		}
		if strings.Contains(said, "secret") {
			t.Fatalf("%s: %s", url, said)
		}
	})
}
