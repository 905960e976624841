package cluster_test

import (
	"reflect"
	"strings"
	"testing"

	"example.com/nodup/internal/connector/kafka/cluster"
)

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		"kafka://a/raw":                   "kafka://a:9092/raw",
		"kafka://a:1,b_c.example/x.Y_z-1": "kafka://a:1,b_c.example:9092/x.Y_z-1",
		"kafka://[::1],[::1]:9093/raw":    "kafka://[::1]:9092,[::1]:9093/raw",
		"kafka:///raw":                    "kafka:///raw",
	} {
		got, err := cluster.ParseAddress(text)
		if err != nil || got.String() != want || !cluster.IsAddress(text) {
			t.Errorf("%s: got %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestBadAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"events.jsonl":                          "names no Kafka topic",
		"kafka://a":                             "names no Kafka topic",
		"kafka://a/":                            "names no Kafka topic",
		"kafka://a/x/y":                         "not a topic name",
		"kafka://a/..":                          "not a topic name",
		"kafka://a/" + strings.Repeat("x", 250): "not a topic name",
		"kafka://a,/raw":                        "not a broker",
		"kafka://::1/raw":                       "not a broker",
		"kafka://[a]/raw":                       "IPv6",
		"kafka://a:65536/raw":                   "port",
		"kafka://me:" + secret + "@a/raw":       "--kafka-password",
		"kafka://me:x/" + secret + "@a/raw":     "--kafka-password",
		"kafka://a/raw?password=" + secret:      "--kafka-password",
	} {
		_, err := cluster.ParseAddress(text)
		wantError(t, err, want)
	}
}

func FuzzParseAddress(f *testing.F) {
	f.Add("kafka://a,[::1]:9093/raw")
	f.Fuzz(func(t *testing.T, text string) {
		address, err := cluster.ParseAddress(text)
		if err != nil {
			return
		}
		if again, err := cluster.ParseAddress(address.String()); err != nil || !reflect.DeepEqual(again, address) {
			t.Errorf("%v came back as %v, %v", address, again, err)
		}
	})
}
