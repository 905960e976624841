package kafka

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// byTopic is the client's sticky balancer, run on each topic by itself. Over
// both at once it may give one worker the shards and another only the routing.
type byTopic struct{ kgo.GroupBalancer }

func (b byTopic) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	sticky, topics, err := b.GroupBalancer.MemberBalancer(members)
	return topicBalancer{sticky}, topics, err
}

type topicBalancer struct{ sticky kgo.GroupMemberBalancer }

// Balance is never called: the client prefers BalanceOrError.
func (topicBalancer) Balance(map[string]int32) kgo.IntoSyncAssignment { panic("unreachable") }

func (b topicBalancer) BalanceOrError(topics map[string]int32) (kgo.IntoSyncAssignment, error) {
	all := assignment{}
	for topic, partitions := range topics {
		plan, err := b.sticky.(kgo.GroupMemberBalancerOrError).BalanceOrError(map[string]int32{topic: partitions})
		if err != nil {
			return nil, err
		}
		for member, assigned := range plan.(*kgo.BalancePlan).AsMemberIDMap() {
			if all[member] == nil {
				all[member] = map[string][]int32{}
			}
			maps.Copy(all[member], assigned)
		}
	}
	return all, nil
}

// An assignment has each member's partitions, by topic.
type assignment map[string]map[string][]int32

func (a assignment) IntoSyncAssignment() (all []kmsg.SyncGroupRequestGroupAssignment) {
	for member, topics := range a {
		var own kmsg.ConsumerMemberAssignment
		for topic, partitions := range topics {
			own.Topics = append(own.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions})
		}
		all = append(all, kmsg.SyncGroupRequestGroupAssignment{MemberID: member, MemberAssignment: own.AppendTo(nil)})
	}
	return all
}
