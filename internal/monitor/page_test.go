// The browser's client takes a minute to compile, and is not worth a second one for the race detector.
//go:build !race

package monitor

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"example.com/nodup"
	"example.com/nodup/gate"
	"example.com/nodup/internal/record/differ"
	"example.com/nodup/internal/testing/testenv"
)

// A tab is one of headless Chromium, which notes its requests and its complaints.
type tab struct {
	*testing.T
	ctx context.Context

	mu               sync.Mutex
	requests, faults []string
}

func newTab(t *testing.T) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(2*time.Minute))
	ctx, cancel := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(cancel)
	b := &tab{T: t}
	b.ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	check(t, chromedp.Listen(b.ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			b.requests = append(b.requests, e.Request.URL)
		case *runtime.EventExceptionThrown:
			b.faults = append(b.faults, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			if e.Entry.Level == "error" && e.Entry.Source != "network" {
				b.faults = append(b.faults, e.Entry.Text)
			}
		}
	}))
	return b
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	check(b, chromedp.Do(b.ctx, actions...))
}

func (b *tab) text(expression string) string {
	b.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	check(b, err)
	return text
}

// await waits until an element is shown with some text.
func (b *tab) await(selector, want string) {
	b.Helper()
	shown := fmt.Sprintf(`(e => e?.checkVisibility() ? e.textContent : "(not shown)")(document.querySelector(%q))`, selector)
	for deadline := time.Now().Add(time.Minute); !strings.Contains(b.text(shown), want); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.mu.Lock()
			faults := slices.Clone(b.faults)
			b.mu.Unlock()
			b.Fatalf("%s has %q, want %q; faults: %q", selector, b.text(shown), want, faults)
		}
	}
}

func (b *tab) submit(input, text string) {
	b.Helper()
	b.text(fmt.Sprintf(`document.querySelector(%q).value = ""`, input))
	b.do(chromedp.SendKeys(chromedp.CSS(input), text), chromedp.Click(chromedp.CSS(input+" + button")))
}

// visit opens a monitor's page. When it is left, the page must have kept to its origin and its policy.
func (b *tab) visit(m *Monitor, a Access) (server *httptest.Server, leave func()) {
	server = httptest.NewServer(m.Handler(a))
	b.Cleanup(server.Close)
	b.do(chromedp.Navigate(server.URL))
	return server, func() {
		b.Helper()
		b.do(chromedp.Navigate("about:blank"))
		b.mu.Lock()
		defer b.mu.Unlock()
		foreign := slices.IndexFunc(b.requests, func(url string) bool { return !strings.HasPrefix(url, server.URL+"/") })
		if foreign >= 0 || !slices.Contains(b.requests, server.URL+"/api/status") || len(b.faults) > 0 {
			b.Errorf("requests: %q\nfaults: %q", b.requests, b.faults)
		}
		b.requests = nil
		b.faults = nil
	}
}

func TestPage(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=document.title='broken'>`
	long := strings.Repeat("w", 400)
	r := newRig(t, nodup.Horizon{TTL: time.Hour})
	r.Describe("exactly <i>once</i>", Fact{"Input", markup + long})
	r.decide(0, "late", "late")
	r.record(r.began.Add(time.Second))
	r.decide(3*time.Hour, "late", markup, markup, markup, markup, "caf\xe9", "caf\xe9", "caf\xe9", long, long)
	r.commit()
	r.record(r.began.Add(2 * time.Second))

	r.AddDifferences(func() differ.Report {
		return differ.Report{Compared: 1200, Differing: 3, Fields: []differ.FieldCount{{Field: markup, Records: 3}, {Field: long, Records: 1}}}
	})

	b := newTab(t)
	server, leave := b.visit(r.Monitor, Access{Loopback: true})
	b.await("#state", "Running")
	b.await("#guarantee", "exactly <i>once</i>")
	b.await("#throughput .figure", "6 events a second")
	b.await("#hits .figure", "58.3%")
	b.await("#escapes", "--ttl 5h would cover them")
	b.await("#ages", "up to 5h: 1 escaped")
	b.await("#hot li", markup+"3")
	b.await("#differences .figure", "3 of 1,200 compared records differ")
	b.await("#differences dl", markup+"3")
	if lines := b.text(`document.querySelectorAll(".chart .line").length`); lines != "3" {
		t.Errorf("%s charts have a line, want 3", lines)
	}

	b.submit("#key", "unknown")
	b.await("#answer", "Not remembered")
	b.submit("#key", markup)
	b.await("#answer", markup+"Remembered")
	b.await("#answer", "<b>in</b>, line 4")
	b.do(chromedp.Click(chromedp.CSS("#hot li:nth-child(2) button")))
	b.await("#answer", `caf\xe9Remembered`)
	if got := b.text(`[document.title, document.querySelectorAll("main img, #guarantee *, #answer b").length]`); got != "nodup run,0" {
		t.Errorf("text has become markup: the title, and the elements that it made, are %s", got)
	}

	b.do(chromedp.EmulateViewport(375, 700))
	b.submit("#key", long[:50])
	b.await("#answer", long[:50])
	b.do(chromedp.Click(chromedp.CSS(`#hot button[title^="www"]`)))
	b.await("#answer", long)
	if got := b.text(`[document.documentElement.scrollWidth <= 375, [...document.querySelectorAll(".card")].every(e => e.scrollWidth <= e.clientWidth)]`); got != "true,true" {
		t.Errorf("whether the page, and each card, fits a phone: %s", got)
	}
	colours := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		check(t, err)
		colours[b.text("getComputedStyle(document.body).backgroundColor")] = true
	}
	if len(colours) != 2 {
		t.Errorf("light and dark have the colours %v", colours)
	}
	server.Close()
	b.await("#gone", "The job does not answer")
	leave()

	_, leave = b.visit(r.Monitor, Access{})
	b.await("#lock", "only if the job is started with --token")
	b.await("#ages", "horizon")
	leave()

	_, leave = b.visit(r.Monitor, Access{Tokens: []string{"sésame"}})
	b.await("#lock", "Give the job's token")
	b.submit("#token", "wrong")
	b.await("#lock", "not the job's token")
	b.submit("#token", "sésame")
	b.await("#hot li", markup)
	b.submit("#key", "late")
	b.await("#answer", "Remembered")
	leave()

	proxy := New("proxy", "test")
	proxy.AddGate(func() gate.Counts { return gate.Counts{Ran: 1234} })
	_, leave = b.visit(proxy, Access{Loopback: true})
	b.await("#counts", "1,234 ran")
	b.await("#state", "Not ready: starting")
	for _, selector := range []string{"#size", "#ages", "#hot", "#lock", "#differences"} {
		b.await(selector, "(not shown)")
	}
	leave()
}
