package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Access is what a user gives to be let into a cluster. Each field that is set
// overrides the properties file.
type Access struct {
	ConfigFile string // --kafka-config: client properties, for Java or librdkafka
	// Properties come from an SQL table. They override those of the file.
	Properties map[string]string `json:"-"`

	TLS      bool   // --kafka-tls, which any of the three files implies
	CAFile   string // --kafka-ca
	CertFile string // --kafka-cert
	KeyFile  string // --kafka-key

	Mechanism string // --kafka-sasl
	User      string // --kafka-user
	Password  string `json:"-"` // --kafka-password

	// Hook, if set, is given to every client.
	Hook kgo.Hook `json:"-"`
}

// Format prints a with its password hidden, whatever the verb.
func (a Access) Format(f fmt.State, verb rune) {
	if a.Password != "" {
		a.Password = "(hidden)"
	}
	a.Properties = nil
	type fields Access
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), fields(a))
}

// Options returns the seed brokers, client id, TLS and SASL of a client for the
// cluster that holds at. It reads files anew on each call, and connects to nothing.
func (a Access) Options(at Address) ([]kgo.Opt, error) {
	file, err := loadConfig(a.ConfigFile)
	if err != nil {
		return nil, err
	}
	maps.Copy(file, a.Properties)
	brokers := at.Brokers
	if len(brokers) == 0 {
		if brokers, err = file.brokers(); err != nil {
			return nil, fmt.Errorf("bootstrap.servers in %s: %w", a.ConfigFile, err)
		}
	}
	if len(brokers) == 0 {
		return nil, fmt.Errorf("%s names no broker: write %s, or set bootstrap.servers in --kafka-config", at, addressForm)
	}
	options := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ClientID(cmp.Or(file["client.id"], "nodup"))}
	if a.Hook != nil {
		options = append(options, kgo.WithHooks(a.Hook))
	}

	protocol := strings.ToUpper(file["security.protocol"])
	switch protocol {
	case "", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL":
	default:
		return nil, fmt.Errorf("security.protocol in %s must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", cmp.Or(a.ConfigFile, "the properties"))
	}
	if strings.HasSuffix(protocol, "SSL") || a.TLS || cmp.Or(a.CAFile, a.CertFile, a.KeyFile) != "" {
		config, err := a.tlsConfig(file)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if strings.HasPrefix(protocol, "SASL") || cmp.Or(a.Mechanism, a.User, a.Password) != "" {
		mechanism, err := a.mechanism(file)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return options, nil
}
