package format

import "bytes"

const spaces = " \t\r\n"

// lineEnd returns the offset after the first newline at or after i, or len(data).
func lineEnd(data []byte, i int) int {
	if n := bytes.IndexByte(data[i:], '\n'); n >= 0 {
		return i + n + 1
	}
	return len(data)
}

// TrimEnding removes LF or CRLF. It also removes the CR of a last line that
// lacks its LF, as that line is written out with one.
func TrimEnding(line []byte) []byte {
	if n := len(line); n > 0 && line[n-1] == '\n' {
		line = line[:n-1]
	}
	if n := len(line); n > 0 && line[n-1] == '\r' {
		line = line[:n-1]
	}
	return line
}

// isBlank reports whether line holds only whitespace and filler.
func isBlank(line []byte, filler byte) bool {
	for _, c := range line {
		if c != filler && c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return false
		}
	}
	return true
}

func countLines(data []byte) int { return bytes.Count(data, []byte("\n")) }
