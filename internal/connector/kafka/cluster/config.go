package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
)

// config holds the properties of a client. Only those that say how to connect
// are ever looked up: acks, isolation.level and their like could break exactly-once.
type config map[string]string

func loadConfig(path string) (config, error) {
	if path == "" {
		return config{}, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--kafka-config: %w", err)
	}
	// A password may contain ${, which must not be expanded.
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	if !utf8.Valid(data) {
		loader.Encoding = properties.ISO_8859_1
	}
	loaded, err := loader.LoadBytes(data)
	if err != nil {
		// The parser's error may quote the file, so it is left out.
		return nil, fmt.Errorf(`--kafka-config: %s is not a properties file: check its backslashes, and write \\ for one that is part of a value`, path)
	}
	c := config{}
	for name, value := range loaded.Map() {
		c[name] = strings.TrimSpace(value)
	}
	return c, nil
}

// listenerPrefix may precede a bootstrap server, as in SASL_SSL://host:9093.
var listenerPrefix = regexp.MustCompile(`\w+://`)

func (c config) brokers() ([]string, error) {
	list := cmp.Or(c["bootstrap.servers"], c["metadata.broker.list"])
	if strings.Contains(list, "@") {
		return nil, errors.New("a broker takes no login: use sasl.username and sasl.password")
	}
	return parseBrokers(listenerPrefix.ReplaceAllString(strings.Trim(list, ", "), ""))
}
