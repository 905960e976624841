# What the Kafka services share.

version=4.3.2
jars=$cache/kafka-$version

install() {
	need java default-jre-headless
	need openssl openssl
	"$root/scripts/jars" "$support/kafka.pom" "$jars" -Dkafka.version=$version
}

# format_storage CLUSTER_ID OPTION...
format_storage() {
	rm -rf data
	java -XX:TieredStopAtLevel=1 -cp "$jars/*" kafka.tools.StorageTool format --config server.properties \
		--feature transaction.version=2 --cluster-id "$@" >>log 2>&1 ||
		fail "cannot format Kafka's storage: $(<log)"
}

# serve_broker JAVA_OPTION...
serve_broker() {
	exec java "$@" -Djava.net.preferIPv4Stack=true \
		-Dorg.slf4j.simpleLogger.showDateTime=true -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS \
		-cp "$jars/*" kafka.Kafka "$home/server.properties"
}

# The broker logs this once it is unfenced and every listener takes requests.
ready() { grep -q 'Kafka Server started' log; }
