# iRec's protocol on MovieLens 100K: the 189 users who came last arrive unknown, and a hit is a film
# that they rated 4 or 5. Hits a user are the mean reward times the visits.
name: new-users
environments:
  visits-5: &protocol
    source: ml-100k
    reward: observed
    split: users
    liked: 4
    arms: 100000            # All of them.
    visits: 5
  visits-10: {<<: *protocol, visits: 10}
  visits-20: {<<: *protocol, visits: 20}
  visits-50: {<<: *protocol, visits: 50}
  visits-100: {<<: *protocol, visits: 100}
steps: 20000                # Cut to one pass.
seeds: 5
fresh_seeds: 30
policies: [popular, collaborative]
