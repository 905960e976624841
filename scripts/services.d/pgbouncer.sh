# PgBouncer before the instance's PostgreSQL, in transaction mode and otherwise at its defaults.
# NODUP_PGBOUNCER_SETTINGS may hold more lines for its configuration.

source "$support/postgres.sh"

# Debian keeps the program where only root looks.
PATH=$PATH:/usr/sbin

install() { need pgbouncer pgbouncer; }

configure() {
	NODUP_SERVICES_DIR=$instance "$root/scripts/services" start postgres
	free_ports 1 >port
	(cd / && "${as_owner[@]}" mktemp -d /tmp/nodup-pgbouncer-XXXXXXXX) >data
	echo "\"$user\" \"$password\"" | "${as_owner[@]}" tee "$(<data)/users" >/dev/null
	"${as_owner[@]}" tee "$(<data)/pgbouncer.ini" >/dev/null <<-END
		[databases]
		* = host=127.0.0.1 port=$(<../postgres/port) auth_user=$user
		[pgbouncer]
		listen_addr = 127.0.0.1
		listen_port = $(<port)
		unix_socket_dir =
		auth_file = $(<data)/users
		pool_mode = transaction
		${NODUP_PGBOUNCER_SETTINGS:-}
	END
}

# The program takes no argument that could name $home, so that becomes part of its name.
serve() {
	cd /
	exec "${as_owner[@]}" bash -c 'exec -a "pgbouncer:$0" pgbouncer "$1"' "$home" "$(<"$home/data")/pgbouncer.ini"
}

exports() { export_line NODUP_TEST_PGBOUNCER "postgres://$user:$password@127.0.0.1:$(<port)/postgres?sslmode=disable"; }

stop_signal=TERM
crash_signal=KILL
