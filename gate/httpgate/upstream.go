package httpgate

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	localhost = "localhost"
	// maxOwnAddresses bounds what each stored response says of the machine that gave it.
	maxOwnAddresses = 4
	lookupTimeout   = 2 * time.Second
)

// localSpellings are the addresses that localhost and a machine's own name stand for.
// Any other loopback address may have another service on the same port.
var localSpellings = []string{"127.0.0.1", "127.0.1.1", "::1", "0.0.0.0", "::"}

// HostName returns the one name that the spellings of a host share, without its port.
func HostName(host string) string {
	name := (&url.URL{Host: host}).Hostname()
	return plainHost(strings.TrimSuffix(strings.ToLower(name), "."))
}

// plainHost gives an IP address its usual spelling, and leaves a name as it is.
func plainHost(name string) string {
	address, err := netip.ParseAddr(name)
	if err != nil {
		return name
	}
	name = address.Unmap().String()
	if slices.Contains(localSpellings, name) {
		return localhost
	}
	return name
}

// siteName is [HostName] for the Host header. Proxies on one machine serve one site, whichever loopback address each listens on.
func siteName(host string) string {
	name := HostName(host)
	address, _ := netip.ParseAddr(name) // A name is no loopback address.
	if address.IsLoopback() {
		return localhost
	}
	return name
}

// upstreamNames are the names of the host behind a proxy, beginning with the one that the proxy was given.
type upstreamNames []string

func newUpstreamNames(host string) upstreamNames {
	if host == "" {
		return nil
	}
	names := upstreamNames{HostName(host)}
	if names[0] != localhost {
		return names
	}
	// Proxies on other machines know this one by these addresses. Without them, they only refuse more.
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		network, ok := address.(*net.IPNet)
		if ok && network.IP.IsGlobalUnicast() && len(names) <= maxOwnAddresses {
			names = append(names, network.IP.String())
		}
	}
	return names
}

// given returns the name that the proxy was given, or "" if the host is not known.
func (n upstreamNames) given() string {
	if len(n) == 0 {
		return ""
	}
	return n[0]
}

// differFrom reports whether both hosts are known, and have neither a name nor an address in common.
func (n upstreamNames) differFrom(ctx context.Context, other upstreamNames) bool {
	if len(n) == 0 || len(other) == 0 || n[0] == other[0] {
		return false
	}
	own := n.resolve(ctx)
	return !slices.ContainsFunc(other.resolve(ctx), func(name string) bool { return slices.Contains(own, name) })
}

// resolve returns the names together with the addresses that the first has now.
func (n upstreamNames) resolve(ctx context.Context) upstreamNames {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupHost(ctx, n[0]) // A name that does not resolve matches only itself.
	all := slices.Clone(n)
	for _, address := range addresses {
		all = append(all, plainHost(address))
	}
	return all
}
