package cluster_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/connector/kafka/cluster"
	"example.com/nodup/internal/testing/testenv"
)

// soon is shorter than the client's own retries, which a refusal must not wait out.
func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func reach(t *testing.T, access cluster.Access, broker string) error {
	t.Helper()
	_, err := kadm.NewClient(newClient(t, access, []string{broker})).BrokerMetadata(soon(t))
	return cluster.Explain(err)
}

// inline returns a PEM file as the continued lines of a property.
func inline(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(strings.TrimSpace(string(data)), "\n", " \\\n  ")
}

func byName(broker string) string { return strings.Replace(broker, "127.0.0.1", "localhost", 1) }

func TestLetIn(t *testing.T) {
	k := testenv.SecureKafka(t)
	trust := "security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location=" + k.CAFile
	overridden := withFile(t, "security.protocol=PLAINTEXT", "ssl.ca.location=missing",
		"sasl.mechanism=GSSAPI", "sasl.username=other", "sasl.password="+secret)
	overridden.CAFile = k.CAFile
	overridden.Mechanism = "plain"
	overridden.User = k.User
	overridden.Password = k.Password

	for name, c := range map[string]struct {
		broker string
		access cluster.Access
	}{
		"plain":               {testenv.Kafka(t), cluster.Access{}},
		"TLS":                 {k.TLS, cluster.Access{CAFile: k.CAFile}},
		"mutual TLS":          {k.MutualTLS, cluster.Access{CAFile: k.CAFile, CertFile: k.CertFile, KeyFile: k.KeyFile}},
		"PLAIN":               {k.SASL, cluster.Access{Mechanism: "PLAIN", User: k.User, Password: k.Password}},
		"SCRAM-SHA-256":       {k.SASL, cluster.Access{Mechanism: "scram-sha-256", User: k.User, Password: k.Password}},
		"flags beat the file": {k.SASLOverTLS, overridden},
		"name unchecked":      {byName(k.TLS), withFile(t, trust, "ssl.endpoint.identification.algorithm=")},
		"Java SCRAM": {k.SASLOverTLS, withFile(t, trust, "security.protocol=SASL_SSL", "sasl.mechanism=SCRAM-SHA-512",
			`sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \`,
			`  username="`+k.User+`" password="`+k.Password+`";`)},
		"Java PEM file": {k.MutualTLS, withFile(t, trust,
			"ssl.keystore.location="+write(t, strings.ReplaceAll(inline(t, k.KeyFile)+"\n"+inline(t, k.CertFile), " \\\n  ", "\n")))},
		"Java inline PEM": {k.MutualTLS, withFile(t, "security.protocol=SSL", "ssl.truststore.certificates="+inline(t, k.CAFile),
			"ssl.keystore.certificate.chain="+inline(t, k.CertFile), "ssl.keystore.key="+inline(t, k.KeyFile))},
		"librdkafka SASL": {k.SASLOverTLS, withFile(t, "security.protocol=sasl_ssl", "ssl.ca.location="+k.CAFile,
			"sasl.mechanisms=PLAIN", "sasl.username="+k.User, "sasl.password="+k.Password)},
		"librdkafka mutual TLS": {k.MutualTLS, withFile(t, "security.protocol=ssl", "ssl.ca.pem="+inline(t, k.CAFile),
			"ssl.certificate.location="+k.CertFile, "ssl.key.location="+k.KeyFile)},
	} {
		if err := reach(t, c.access, c.broker); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRefused(t *testing.T) {
	k := testenv.SecureKafka(t)
	login := func(mechanism, password string) cluster.Access {
		return cluster.Access{Mechanism: mechanism, User: k.User, Password: password}
	}
	for name, c := range map[string]struct {
		broker string
		access cluster.Access
		remedy string
		hangUp bool
	}{
		"wrong PLAIN password": {k.SASL, login("PLAIN", secret), "--kafka-password", false},
		"wrong SCRAM password": {k.SASL, login("SCRAM-SHA-512", secret), "--kafka-password", false},
		"needless login":       {testenv.Kafka(t), login("PLAIN", secret), "drop --kafka-sasl", false},
		"no login":             {k.SASL, cluster.Access{}, "--kafka-sasl", true},
		"no TLS":               {k.TLS, cluster.Access{}, "add --kafka-tls", false},
		"login without TLS":    {k.SASLOverTLS, login("PLAIN", k.Password), "add --kafka-tls", false},
		"needless TLS":         {testenv.Kafka(t), cluster.Access{TLS: true}, "--kafka-tls", true},
		"unknown authority":    {k.TLS, cluster.Access{TLS: true}, "--kafka-ca", false},
		"wrong name":           {byName(k.TLS), cluster.Access{CAFile: k.CAFile}, "certificate lists", false},
		"no certificate":       {k.MutualTLS, cluster.Access{CAFile: k.CAFile}, "--kafka-cert", false},
		"chain is always checked": {k.TLS, withFile(t, "security.protocol=SSL", "ssl.endpoint.identification.algorithm=none",
			"enable.ssl.certificate.verification=false"), "--kafka-ca", false},
	} {
		t.Run(name, func(t *testing.T) {
			err := reach(t, c.access, c.broker)
			t.Log(err)
			wantError(t, err, c.remedy)
			if cluster.IsPermanent(err) == c.hangUp || cluster.IsHangUp(err) != c.hangUp {
				t.Errorf("permanent: %t, hang-up: %t", cluster.IsPermanent(err), cluster.IsHangUp(err))
			}
		})
	}
}

func TestNotAuthorized(t *testing.T) {
	k := testenv.SecureKafka(t)
	access := cluster.Access{Mechanism: "PLAIN", User: k.LimitedUser, Password: k.Password}
	client := newClient(t, access, []string{k.SASL})
	topicErr := client.ProduceSync(soon(t), &kgo.Record{Topic: testenv.Topic(t, testenv.Kafka(t), 1)}).FirstErr()
	_, groupErr := kadm.NewClient(client).FetchOffsets(soon(t), testenv.Name(t))
	_, _, idErr := newClient(t, access, []string{k.SASL}, kgo.TransactionalID(testenv.Name(t))).ProducerID(soon(t))

	for remedy, err := range map[string]error{"to the topic": topicErr, "on the group": groupErr, "on transactional ids": idErr} {
		wantError(t, cluster.Explain(err), remedy)
		if !cluster.IsPermanent(err) {
			t.Errorf("%v is not permanent", err)
		}
	}
}

// The stores come from the tools that users make theirs with.
func TestStores(t *testing.T) {
	k := testenv.SecureKafka(t)
	dir := t.TempDir()
	for _, line := range []string{
		"openssl pkcs12 -export -name client -in $CERT -inkey $KEY -certfile $CA -out key.p12 -passout pass:for-store",
		"openssl pkcs8 -topk8 -in $KEY -out key.pem -passout pass:for-key",
		"keytool -importcert -noprompt -file $CA -storetype JKS -keystore trust.jks -storepass for-trust",
		"keytool -importcert -noprompt -file $CA -storetype PKCS12 -keystore trust.p12 -storepass for-trust",
		"keytool -importkeystore -srckeystore key.p12 -srcstorepass for-store -srcalias client" +
			" -deststoretype JKS -destkeystore key.jks -deststorepass for-store -destkeypass for-key",
		"keytool -importkeystore -srckeystore key.p12 -srcstorepass for-store" +
			" -deststoretype PKCS12 -destkeystore java.p12 -deststorepass for-store",
	} {
		cmd := exec.Command("sh", "-c", "IFS=; "+line)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CA="+k.CAFile, "CERT="+k.CertFile, "KEY="+k.KeyFile)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", line, err, output)
		}
	}
	trust := func(file string) string { return "ssl.truststore.location=" + filepath.Join(dir, file) }
	keys := func(file string) string { return "ssl.keystore.location=" + filepath.Join(dir, file) }
	const trustPassword, storePassword, keyPassword = "ssl.truststore.password", "ssl.keystore.password", "ssl.key.password"
	passwords := map[string]string{trustPassword: "for-trust", storePassword: "for-store", keyPassword: "for-key"}

	for name, c := range map[string]struct{ lines, passwords []string }{
		"JKS":                 {[]string{trust("trust.jks"), keys("key.jks")}, []string{trustPassword, storePassword, keyPassword}},
		"PKCS12 from keytool": {[]string{trust("trust.p12"), keys("java.p12")}, []string{trustPassword, storePassword}},
		"PKCS12 from openssl, and JKS without a password": {[]string{trust("trust.jks"), keys("key.p12")}, []string{storePassword}},
		"encrypted PEM": {[]string{"ssl.ca.location=" + k.CAFile, "ssl.certificate.location=" + k.CertFile,
			"ssl.key.location=" + filepath.Join(dir, "key.pem")}, []string{keyPassword}},
	} {
		t.Run(name, func(t *testing.T) {
			lines := append(c.lines, "security.protocol=SSL")
			for _, property := range c.passwords {
				lines = append(lines, property+"="+passwords[property])
			}
			if err := reach(t, withFile(t, lines...), k.MutualTLS); err != nil {
				t.Error(err)
			}
			for _, property := range c.passwords {
				_, err := withFile(t, append(lines, property+"="+secret)...).Options(cluster.Address{Brokers: []string{k.MutualTLS}})
				wantError(t, err, property)
			}
		})
	}
}
