# Apache Kafka: three nodes in KRaft mode, each a broker and a controller. Any one may fail.
#
# Kafka's own topics are replicated. Others get its default of one replica, unless they ask for more.

nodes=3
source "$support/kafka.bash"

# The first node keeps what they all share.
first=$instance/kafka-cluster-1
host=127.0.0.1

configure() {
	if ((node == 1)); then
		free_ports 6 >ports
		openssl rand -hex 11 >cluster-id
	fi
	[[ -e $first/ports ]] || fail "start all of kafka-cluster before any one node"
	local ports
	read -r -a ports <"$first/ports"
	cat >server.properties <<-END
		process.roles=broker,controller
		node.id=$node
		controller.quorum.voters=1@$host:${ports[3]},2@$host:${ports[4]},3@$host:${ports[5]}
		controller.listener.names=CONTROLLER
		listeners=PLAINTEXT://$host:${ports[node - 1]},CONTROLLER://$host:${ports[node + 2]}
		log.dirs=$home/data
		num.network.threads=2
		num.io.threads=4

		broker.heartbeat.interval.ms=500
		broker.session.timeout.ms=4000
		num.partitions=4
		min.insync.replicas=2
		group.initial.rebalance.delay.ms=0
		offsets.topic.num.partitions=3
		transaction.state.log.num.partitions=3
		transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
		log.cleaner.dedupe.buffer.size=16777216
	END
	format_storage "$(<"$first/cluster-id")"
}

serve() { serve_broker -Xmx320m -XX:+UseSerialGC -XX:TieredStopAtLevel=1; }

exports() {
	((node == 1)) || return 0
	local ports
	read -r -a ports <ports
	export_line NODUP_TEST_KAFKA_CLUSTER "$host:${ports[0]},$host:${ports[1]},$host:${ports[2]}"
}
