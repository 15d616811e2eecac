"""ROS 1 and ROS 2 bags, without ROS.

The rosbags library parses the messages' definitions. Its readers refuse a bag whose recorder was killed, share their
file position with forked processes, and make an object of each event, so the containers and messages are read here.
The tests compare the two on what its writers make.
"""
