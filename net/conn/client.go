package conn

import (
	"net/netip"

	"pandad/reactor/meter"
)

// Client is the name that a client gave in its latest request, cut to a length that keeps it off the heap.
type Client struct {
	name   [63]byte
	length uint8
}

// Set copies name.
func (c *Client) Set(name []byte) { c.length = uint8(copy(c.name[:], name)) }

// String returns the name, which may be any bytes.
func (c *Client) String() string { return string(c.name[:c.length]) }

func hostOf(address netip.Addr) string {
	if address.IsValid() {
		return "/" + address.String()
	}
	return ""
}

// Connections returns how many are open.
func (s *Server) Connections() int { return s.all.Len() }

// Busiest returns the connections with the most traffic in the last second, until the server next runs.
func (s *Server) Busiest() []meter.Ranked[meter.Source[*Conn]] {
	busiest, _ := s.traffic.Busiest(s.shard.Now())
	return busiest
}
