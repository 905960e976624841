package kafka

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEachWorkerGetsItsShareOfEachTopic(t *testing.T) {
	b, topics := byTopic{kgo.CooperativeStickyBalancer()}, map[string]int32{"in": 4, "repartition": 4}
	owned := map[string]map[string][]int32{"0": {"in": {0, 1, 2, 3}, "repartition": {0, 1, 2, 3}}}
	// A cooperative group takes partitions away in one round, and hands them out in the next.
	for round, want := range []int{2, 8} {
		var members []kmsg.JoinGroupResponseMember
		for i := range 4 {
			id := fmt.Sprint(i)
			members = append(members, kmsg.JoinGroupResponseMember{MemberID: id, ProtocolMetadata: b.JoinGroupMetadata([]string{"in", "repartition"}, owned[id], int32(round+1))})
		}
		balancer, _, err := b.MemberBalancer(members)
		if err != nil {
			t.Fatal(err)
		}
		plan, err := balancer.(kgo.GroupMemberBalancerOrError).BalanceOrError(topics)
		if err != nil {
			t.Fatal(err)
		}
		total := 0
		for _, a := range plan.IntoSyncAssignment() {
			if owned[a.MemberID], err = b.ParseSyncAssignment(a.MemberAssignment); err != nil {
				t.Fatal(err)
			}
			for topic, partitions := range owned[a.MemberID] {
				total += len(partitions)
				if len(partitions) > 1 {
					t.Errorf("round %d: member %s has %v of %s", round, a.MemberID, partitions, topic)
				}
			}
		}
		if total != want {
			t.Errorf("round %d: %d partitions are assigned, want %d", round, total, want)
		}
	}
}
