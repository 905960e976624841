package snapshot

import (
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

const credentialsAdvice = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE for the shared credentials file; " +
	"for an EC2 instance's role, add ?credentials=instance"

// A source is the one place that credentials come from. Trying several in turn
// would hide why the intended one failed, and probe addresses that nobody named.
type source struct {
	credentials.Provider
	name string
	// remote is set if the provider's errors are about a request. Those about a file can quote its lines.
	remote bool
}

func chooseCredentials(parameter, region string) (source, error) {
	set := func(variable string) bool { return os.Getenv(variable) != "" }
	// Unless a variable directs it elsewhere, this provider asks the instance metadata service.
	role := &credentials.IAM{Region: region}
	switch {
	case parameter == "instance":
		return source{role, "the instance's role", true}, nil
	case parameter != "":
		return source{}, errors.New(`the parameter credentials can only be "instance"`)
	case set("AWS_ACCESS_KEY_ID") || set("AWS_SECRET_ACCESS_KEY"):
		return source{new(credentials.EnvAWS), "the environment", false}, nil
	case set("AWS_WEB_IDENTITY_TOKEN_FILE"):
		return source{role, "the web identity", true}, nil
	case !set("AWS_PROFILE") && (set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") || set("AWS_CONTAINER_CREDENTIALS_FULL_URI")):
		return source{role, "the container's role", true}, nil
	}
	return source{new(credentials.FileAWSCredentials), "the shared credentials file", false}, nil
}

// RetrieveWithCredContext returns an error where the provider would go on anonymously. It wraps no error, because
// a missing token file would then look like a missing object.
func (s source) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := s.Provider.RetrieveWithCredContext(cc)
	if request := new(url.Error); errors.As(err, &request) {
		err = request.Err // A container's URL is itself a secret.
	}
	switch {
	case err != nil && s.remote:
		return credentials.Value{}, fmt.Errorf("no S3 credentials from %s: %s", s.name, err.Error())
	case err != nil || value.AccessKeyID == "" || value.SecretAccessKey == "":
		return credentials.Value{}, fmt.Errorf("no usable S3 credentials in %s; %s", s.name, credentialsAdvice)
	}
	return value, nil
}
