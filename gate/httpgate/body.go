package httpgate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

// maxHeldBytes bounds the request bodies that one middleware or API holds at a time.
const maxHeldBytes = 512 << 20

var errOverBudget = errors.New("too many large requests are under way, so nothing was done; try again later")

// read returns all of r's body, or why the request is refused. Either way, free gives back what it took of the budget.
func (b *budget) read(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, free func(), refused *refusal) {
	metered := &meteredBody{ReadCloser: cmp.Or[io.ReadCloser](r.Body, http.NoBody), budget: b}
	var err error = &http.MaxBytesError{Limit: limit}
	if r.ContentLength <= limit {
		body, err = io.ReadAll(http.MaxBytesReader(w, metered, limit))
	}
	large, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		refused = bodyTooLarge.because(fmt.Sprintf("the body is over %s; nothing was done", humanize.IBytes(uint64(large.Limit))))
	case errors.Is(err, errOverBudget):
		refused = overloaded.because(err.Error())
	case errors.Is(err, os.ErrDeadlineExceeded):
		refused = bodyTooSlow.because("the body came too slowly; nothing was done")
	case err != nil:
		refused = bodyBroken.because("the body broke off; nothing was done")
	}
	return body, func() { b.used.Add(-metered.drawn) }, refused
}

// A budget limits the bytes of request bodies that are in memory at once.
type budget struct {
	limit int64
	used  atomic.Int64
}

// A meteredBody charges a budget for bytes as they arrive, so that a Content-Length alone uses none of it.
type meteredBody struct {
	io.ReadCloser
	budget *budget
	drawn  int64
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.drawn += int64(n)
	if b.budget.used.Add(int64(n)) > b.budget.limit {
		return n, errOverBudget
	}
	return n, err
}
