"""Discord, through its Gateway and REST API, version 10."""
