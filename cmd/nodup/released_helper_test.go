package main

import (
	"archive/zip"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"example.com/nodup/internal/store/manifest"
	"example.com/nodup/internal/testing/testenv"
)

// A site is what the first release left behind after one job: files, and what it kept on servers.
// Each is a folder of testdata/format-1-servers.zip, which is never made again.
//
// A site is restored byte for byte, except for what names its surroundings: its directory,
// the servers' addresses, the ids that servers assign, and the prefix "released-" of shared names.
type site struct {
	t   *testing.T
	dir string
	// prefix takes the place of "released-". It is as long, since Redis keys spell out a length.
	prefix string
	// renames holds pairs of old and new text.
	renames []string

	broker   string
	database string
	redis    string
	// ends holds where each restored topic's partitions ended.
	ends map[string][]int64
}

func restoreSite(t *testing.T, name, dir string) *site {
	t.Helper()
	archive, err := zip.OpenReader("testdata/format-1-servers.zip")
	testenv.Check(t, err)
	defer func() { _ = archive.Close() }()
	files, err := fs.Sub(archive, name)
	testenv.Check(t, err)

	s := &site{t: t, dir: dir, prefix: strings.ToLower(rand.Text()[:8]) + "-", ends: map[string][]int64{}}
	s.rename("released-", s.prefix)
	s.rename(path.Join("/tmp/data", name), dir)
	if dump := s.read(files, "kafka.json"); dump != nil {
		s.restoreKafka(dump)
	}
	if dump := s.read(files, "database.sql"); dump != nil {
		s.restoreDatabase(dump)
	}
	if dump := s.read(files, "redis.json"); dump != nil {
		s.restoreRedis(dump)
	}
	s.restoreFiles(files)
	return s
}

// read returns nil if the site has no such file.
func (s *site) read(files fs.FS, name string) []byte {
	data, err := fs.ReadFile(files, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	testenv.Check(s.t, err)
	return data
}

func (s *site) rename(old, now string) { s.renames = append(s.renames, old, now) }

// renameTopicID also covers the folders of snapshots, which have the id in hex.
func (s *site) renameTopicID(old, now string) {
	s.rename(old, now)
	s.rename(hex.EncodeToString([]byte(old)), hex.EncodeToString([]byte(now)))
}

func (s *site) renamed(text string) string { return strings.NewReplacer(s.renames...).Replace(text) }

var nestedText = regexp.MustCompile(`"(position|manifest)":"([A-Za-z0-9+/=]+)"`)

// relocated renames within a file. A manifest or a snapshot's index holds further text in base64, and needs a new checksum.
func (s *site) relocated(data []byte) []byte {
	format, text, err := manifest.Unseal("", data)
	if err != nil {
		return []byte(s.renamed(string(data)))
	}
	text = nestedText.ReplaceAllFunc(text, func(member []byte) []byte {
		parts := nestedText.FindSubmatch(member)
		nested, err := base64.StdEncoding.DecodeString(string(parts[2]))
		testenv.Check(s.t, err)
		return []byte(`"` + string(parts[1]) + `":"` + base64.StdEncoding.EncodeToString(s.relocated(nested)) + `"`)
	})
	sealed, err := format.Seal(json.RawMessage(s.renamed(string(text))))
	testenv.Check(s.t, err)
	return sealed
}

func (s *site) restoreFiles(files fs.FS) {
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data := s.read(files, name)
		if !strings.HasSuffix(name, ".jsonl") { // Checkpoints hold the checksums of inputs and outputs.
			data = s.relocated(data)
		}
		target := filepath.Join(s.dir, s.renamed(name))
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		return os.WriteFile(target, data, 0o600)
	})
	testenv.Check(s.t, err)
}

func (s *site) restoreDatabase(dump []byte) {
	s.database = testenv.Postgres(s.t)
	conn := testenv.Connect(s.t, s.database)
	var schema string
	testenv.Check(s.t, conn.QueryRow(s.t.Context(), "SELECT current_schema()").Scan(&schema))
	s.rename("released_schema", schema)
	_, err := conn.Exec(s.t.Context(), s.renamed(string(dump)))
	testenv.Check(s.t, err)
	// Without this, nodup would see that the tables were restored, and would not trust its keys or its position.
	_, err = conn.Exec(s.t.Context(), `UPDATE nodup_positions
		SET storage = (SELECT oid || '/' || relfilenode FROM pg_class WHERE oid = target::regclass)`)
	testenv.Check(s.t, err)

	address, err := url.Parse(s.database)
	testenv.Check(s.t, err)
	password, _ := address.User.Password()
	parameters := url.Values{"user": {address.User.Username()}, "password": {password}, "sslmode": {"disable"}, "currentSchema": {schema}}
	s.rename("JDBC_URL", "jdbc:postgresql://"+address.Host+address.Path+"?"+parameters.Encode())
}

func (s *site) restoreRedis(dump []byte) {
	var entries []struct {
		Key, Value []byte
		Expires    int64
	}
	testenv.Check(s.t, json.Unmarshal(dump, &entries))
	s.redis = testenv.Redis(s.t)
	options, err := redis.ParseURL(s.redis)
	testenv.Check(s.t, err)
	client := redis.NewClient(options)
	s.t.Cleanup(func() { _ = client.Close() })
	for _, entry := range entries {
		key := s.renamed(string(entry.Key))
		expiry := redis.SetArgs{ExpireAt: time.UnixMilli(entry.Expires)}
		testenv.Check(s.t, client.SetArgs(s.t.Context(), key, entry.Value, expiry).Err())
		s.t.Cleanup(func() { client.Del(context.WithoutCancel(s.t.Context()), key) })
	}
}
