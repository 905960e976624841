package testenv

import "testing"

// Flink returns the URL of the SQL Gateway that all tests share. Its cluster sees this machine's files.
func Flink(t testing.TB) string {
	t.Helper()
	return variable(t, "NODUP_TEST_FLINK")
}
