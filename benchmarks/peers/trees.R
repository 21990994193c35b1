# Time the R pipelines of the mindset paper on data.csv.
suppressMessages({ library(optmatch); library(rpart); library(party); library(grf) })
data <- read.csv("data.csv")
covariates <- c("S3", "C1", "C2", "C3", "XC", "X1", "X2", "X3", "X4", "X5")
for (name in c("C1", "C2", "C3", "XC")) data[[name]] <- factor(data[[name]])
options(optmatch_max_problem_size = Inf)
set.seed(0)
seconds <- function(work) system.time(work)[["elapsed"]]

model <- seconds(data$score <- fitted(glm(reformulate(covariates, "Z"), binomial, data)))
matching <- seconds(
  strata <- fullmatch(match_on(Z ~ score, data = data, method = "euclidean", within = exactMatch(Z ~ schoolid, data)), data = data)
)
means <- tapply(data$Y, list(strata, data$Z), mean)
data$effect <- (means[, 2] - means[, 1])[strata]
forest <- seconds(varimp(cforest(reformulate(covariates, "effect"), data, controls = cforest_unbiased(ntree = 50))))
X <- model.matrix(reformulate(covariates), data)[, -1]
causal <- seconds(causal_forest(X, data$Y, data$Z, clusters = data$schoolid, num.threads = 2))
tree <- median(replicate(51, seconds(rpart(reformulate(covariates, "effect"), data, cp = 0.001, xval = 0))))
write.csv(data.frame(model, matching, tree, forest, causal), row.names = FALSE)
