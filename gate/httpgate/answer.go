package httpgate

import (
	"encoding/json"
	"net/http"
	"unicode/utf8"

	"example.com/nodup/gate"
)

// outcomes maps each answer of a ledger to an HTTP status. A client that reads only the status still acts correctly.
var outcomes = [...]struct {
	status int
	detail string
}{
	gate.Acquired:  {http.StatusCreated, ""},
	gate.Completed: {http.StatusOK, ""},
	gate.Released:  {http.StatusOK, ""},
	gate.Pending:   {http.StatusConflict, "another owner holds the key and may yet fail; claim it again later"},
	gate.Conflict:  {http.StatusUnprocessableEntity, "the key was claimed with another fingerprint; other work needs another key"},
	gate.Lost:      {http.StatusGone, "the token is not the key's current one; stop the work, and claim the key again"},
}

// An answer is a reply as the API gives it.
type answer struct {
	Outcome      string `json:"outcome"`
	Token        int64  `json:"token,omitempty"`
	LeaseMS      int64  `json:"lease_ms,omitempty"`
	RetryAfterMS int64  `json:"retry_after_ms,omitempty"`
	Result       any    `json:"result,omitempty"`
	ResultBase64 []byte `json:"result_base64,omitempty"`
	problem
}

func newAnswer(s *step, r *gate.Reply) *answer {
	o := outcomes[r.Status]
	a := &answer{Outcome: r.Status.String(), Token: r.Token, RetryAfterMS: r.RetryAfter.Milliseconds()}
	if r.Status == gate.Acquired {
		a.LeaseMS = s.Lease.Milliseconds()
	}
	if o.detail != "" {
		a.problem = newProblem(o.status, o.detail)
	}
	a.setResult(r.Result, s.exactResult)
	return a
}

func (a *answer) setResult(result []byte, exact bool) {
	switch {
	case len(result) == 0:
	case exact || !utf8.Valid(result):
		a.ResultBase64 = result
	case json.Valid(result):
		a.Result = json.RawMessage(result)
	default:
		a.Result = string(result)
	}
}
